#!/usr/bin/env bash
# Usage: run.sh BUILD SECONDS [FUZZER...]
# Builds the fuzzers and runs each for that long. BUILD/corpus/FUZZER keeps what they find, and any
# small files of that format that are put there make good seeds.
set -euo pipefail

build=$1
seconds=$2
fuzzers=("${@:3}")
((${#fuzzers[@]} > 0)) || fuzzers=(npy params symbol onnx attributes inference)

root=$(dirname "$0")/../..

seed() { mkdir -p "$build/corpus/$1" && printf '%b' "$2" >"$build/corpus/$1/seed"; }
seed npy "\x93NUMPY\x01\x00\x35\x00{'descr': '<f4', 'fortran_order': True, 'shape': (1,)}abcd"
seed params '\x12\x01\0\0\0\0\0\0\0\0\0\0\0\0\0\0\x01\0\0\0\0\0\0\0\xc9\xfa\x93\xf9\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0'
seed symbol '{"nodes": [{"op": "null", "name": "x", "inputs": []},
  {"op": "Activation", "name": "y", "attrs": {"act_type": "relu"}, "inputs": [[0, 0]]}], "heads": [[1, 0]]}'
for reader in onnx onnx_run; do
  seed $reader '\x3a\x18\x0a\x0c\x0a\x01x\x12\x01y\x22\x04Relu\x5a\x03\x0a\x01x\x62\x03\x0a\x01y\x42\x02\x10\x11'
done

for fuzzer in "${fuzzers[@]}"; do
  if [[ $fuzzer == attributes || $fuzzer == inference ]]; then
    folder=$(dirname "$build")/asan length=256
    "$root/scripts/sanitize.sh" address "$folder" build "fuzz_$fuzzer"
  else
    folder=$build length=8192
    CXX=clang++ cmake -S "$root" -B "$folder" --log-level=WARNING -DDNNL_OPS_BUILD_FUZZERS=ON \
      -DDNNL_OPS_BUILD_{TESTS,EXAMPLES,BENCHMARKS,TOOLS}=OFF
    cmake --build "$folder" --target "fuzz_$fuzzer"
  fi
  mkdir -p "$build/corpus/$fuzzer"
  OMP_NUM_THREADS=1 "$folder/tests/fuzz/fuzz_$fuzzer" "$build/corpus/$fuzzer" -max_total_time="$seconds" \
    -max_len=$length -timeout=10 -malloc_limit_mb=4200 -rss_limit_mb=8192 -artifact_prefix="$build/$fuzzer-" \
    -verbosity=0 -print_funcs=0 -print_final_stats=1
done
