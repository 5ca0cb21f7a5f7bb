#!/usr/bin/env bash
# Usage: riscv.sh FOLDER [GTEST_FLAG...], with more options for CMake in CMAKE_ARGS.
# Cross-compiles the library and its tests for 64-bit RISC-V in FOLDER, and runs them under qemu.
set -euo pipefail

here=$(dirname "$0")
folder=$1
emulate() { "$here/emulate.sh" "$folder" "$1" "qemu-riscv64 -L /usr/riscv64-linux-gnu -cpu $2" "${@:3}"; }
# Registers of so many bits. The lanes that an instruction may spoil are filled with ones.
vectors() { echo "rv64,v=true,vext_spec=v1.0,vlen=$1,rvv_ta_all_1s=true,rvv_ma_all_1s=true"; }

"$here/cross_build.sh" riscv64 "$folder"
"$here/../../scripts/check_isa_symbols.sh" "$folder" rvv

# A core without the vector extension, on which its instructions fault.
emulate portable rv64,v=false "${@:2}"
emulate rvv "$(vectors 128)" --gtest_filter='*/rvv' "${@:2}"
# The same code must serve longer registers.
emulate rvv "$(vectors 256)" --gtest_filter='*Pooling*/rvv:Dispatch.*/rvv' "${@:2}"
