#!/usr/bin/env bash
# Debian 12 has no one cross-compiler for all of the library: its GCC lacks the vector extension, and
# its Clang has no OpenMP runtime for RISC-V. The vector kernels need none, so Clang compiles those.
if [[ " $* " == *" -march=rv64gcv "* ]]; then
  exec clang++-19 --target=riscv64-linux-gnu -Wno-pass-failed "$@"
fi
exec riscv64-linux-gnu-g++ "$@"
