#!/usr/bin/env bash
# Usage: arm.sh FOLDER [GTEST_FLAG...], with more options for CMake in CMAKE_ARGS.
# Cross-compiles the library and its tests for AArch64 in FOLDER, and runs them under qemu.
set -euo pipefail

root=$(realpath "$(dirname "$0")/../..")
folder=$(realpath -m "$1")
configure() { cmake --log-level=WARNING -DCMAKE_TOOLCHAIN_FILE="$root/cmake/aarch64-linux-gnu.cmake" "$@"; }

# The other dependencies are headers, which serve any architecture.
if [[ ! -d $folder/prefix ]]; then
  configure -S /usr/src/googletest -B "$folder/googletest" -DBUILD_GMOCK=OFF -DCMAKE_INSTALL_PREFIX="$folder/prefix"
  cmake --build "$folder/googletest" --target install
fi
# shellcheck disable=SC2086 # It holds several words.
configure -S "$root" -B "$folder" -DGTest_ROOT="$folder/prefix" \
  -DDNNL_OPS_BUILD_EXAMPLES=OFF -DDNNL_OPS_BUILD_BENCHMARKS=OFF ${CMAKE_ARGS:-}
cmake --build "$folder" --target dnnl_ops_tests dnnl_ops_kernel_tests

# A core of the architecture's first version, on which any later instruction faults.
"$root/tests/ports/emulate.sh" "$folder" neon "qemu-aarch64 -L /usr/aarch64-linux-gnu -cpu cortex-a53" "${@:2}"
