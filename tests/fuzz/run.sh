#!/usr/bin/env bash
# Usage: run.sh BUILD SECONDS [READER...]
# Builds the fuzzers and runs each for that long. BUILD/corpus/READER keeps what they find, and any
# small files of that format that are put there make good seeds.
set -euo pipefail

build=$1
seconds=$2
readers=("${@:3}")
((${#readers[@]} > 0)) || readers=(npy params symbol onnx)

CXX=clang++ cmake -S "$(dirname "$0")/../.." -B "$build" --log-level=WARNING -DDNNL_OPS_BUILD_FUZZERS=ON \
  -DDNNL_OPS_BUILD_{TESTS,EXAMPLES,BENCHMARKS,TOOLS}=OFF
cmake --build "$build" --target fuzzers

seed() { mkdir -p "$build/corpus/$1" && printf '%b' "$2" >"$build/corpus/$1/seed"; }
seed npy "\x93NUMPY\x01\x00\x35\x00{'descr': '<f4', 'fortran_order': True, 'shape': (1,)}abcd"
seed params '\x12\x01\0\0\0\0\0\0\0\0\0\0\0\0\0\0\x01\0\0\0\0\0\0\0\xc9\xfa\x93\xf9\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0'
seed symbol '{"nodes": [{"op": "null", "name": "x", "inputs": []},
  {"op": "Activation", "name": "y", "attrs": {"act_type": "relu"}, "inputs": [[0, 0]]}], "heads": [[1, 0]]}'
for reader in onnx onnx_run; do
  seed $reader '\x3a\x18\x0a\x0c\x0a\x01x\x12\x01y\x22\x04Relu\x5a\x03\x0a\x01x\x62\x03\x0a\x01y\x42\x02\x10\x11'
done

for reader in "${readers[@]}"; do
  OMP_NUM_THREADS=1 "$build/tests/fuzz/fuzz_$reader" "$build/corpus/$reader" -max_total_time="$seconds" \
    -max_len=8192 -timeout=10 -malloc_limit_mb=4200 -rss_limit_mb=8192 -artifact_prefix="$build/$reader-" \
    -verbosity=0 -print_final_stats=1
done
