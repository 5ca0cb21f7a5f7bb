#!/usr/bin/env bash
# Usage: arm.sh FOLDER [GTEST_FLAG...], with more options for CMake in CMAKE_ARGS.
# Cross-compiles the library and its tests for AArch64 in FOLDER, and runs them under qemu.
set -euo pipefail

here=$(dirname "$0")
folder=$1
emulate() { "$here/emulate.sh" "$folder" "$1" "qemu-aarch64 -L /usr/aarch64-linux-gnu -cpu $2" "${@:3}"; }
# The newest core, with so many bytes in an SVE vector. Emulated checks of pointers are slow.
newest() { echo "max,pauth=off,sve-default-vector-length=$1"; }
bytes='ByteProducts.*:QuantizedLayer.*:Chains.*:BlockQuantized.*:GemmInt8.*'

"$here/cross_build.sh" aarch64 "$folder"
"$here/../../scripts/check_isa_symbols.sh" "$folder" sve256

# A core of the architecture's first version, on which any later instruction faults.
emulate neon cortex-a53 "${@:2}"
# One with dot products, on which i8mm faults.
emulate "neon dotprod" neoverse-n1 --gtest_filter="$bytes" "${@:2}"
# Here layers of bytes use i8mm.
emulate "sve256 dotprod i8mm" "$(newest 32)" --gtest_filter='*/sve256' "${@:2}"
for length in 16 64; do
  SHARE=1 emulate "neon dotprod i8mm" "$(newest $length)" --gtest_filter='Settings.Isa*:ByteProducts.*'
done
