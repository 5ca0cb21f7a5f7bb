#!/usr/bin/env bash
# Usage: old_cpus.sh BUILD [GTEST_FLAG...]
# Runs an ordinary x86-64 build on emulated CPUs that lack what its wide kernels need.
set -euo pipefail

emulate() { "$(dirname "$0")/emulate.sh" "$build" "$1" "qemu-x86_64 -cpu $2,check=off" "${@:3}"; }
build=$1

emulate portable Nehalem "${@:2}"

# These differ from it only in what the library must detect: no SSE past the third version; AVX
# without AVX2; registers that the system does not save; and each other extension of the AVX2 path.
for cpu in qemu64 SandyBridge Haswell,-xsave Haswell,-fma Haswell,-f16c Haswell,-bmi2; do
  SHARE=1 emulate portable $cpu --gtest_filter='Settings.Isa*'
done
SHARE=1 emulate avx2 Haswell --gtest_filter='Settings.Isa*'
