#!/usr/bin/env bash
# Usage: cross_build.sh ARCHITECTURE FOLDER, with more options for CMake in CMAKE_ARGS.
# Cross-compiles the library and its tests in FOLDER, with the architecture's toolchain file.
set -euo pipefail

root=$(realpath "$(dirname "$0")/../..")
toolchain=$root/cmake/$1-linux-gnu.cmake
folder=$(realpath -m "$2")
configure() { cmake --log-level=WARNING -DCMAKE_TOOLCHAIN_FILE="$toolchain" "$@"; }

# The other dependencies are headers, which serve any architecture.
if [[ ! -d $folder/prefix ]]; then
  configure -S /usr/src/googletest -B "$folder/googletest" -DBUILD_GMOCK=OFF -DCMAKE_INSTALL_PREFIX="$folder/prefix"
  cmake --build "$folder/googletest" --target install
fi
# shellcheck disable=SC2086 # It holds several words.
configure -S "$root" -B "$folder" -DGTest_ROOT="$folder/prefix" \
  -DDNNL_OPS_BUILD_EXAMPLES=OFF -DDNNL_OPS_BUILD_BENCHMARKS=OFF ${CMAKE_ARGS:-}
cmake --build "$folder" --target dnnl_ops_tests dnnl_ops_kernel_tests
