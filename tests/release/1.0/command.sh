#!/usr/bin/env bash
# Usage: command.sh DNNL_OPS_COMMAND...
# A user's script for release 1.0, with every subcommand, option and environment variable.
set -euo pipefail

stored=$(realpath "$(dirname "$0")/stored")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
command=("$@")

# expect PATTERN ARGUMENT...
expect() {
  local output
  output=$("${command[@]}" "${@:2}" 2>&1) && [[ $output =~ $1 ]] && return
  printf 'Expected /%s/ from "%s", but got:\n%s\n' "$1" "${*:2}" "$output" >&2
  exit 1
}

model=$stored/dense.onnx
x=$stored/x.npy
expect '= 5 11' run "$model" -i "$x" -o "$work/short" -t 1 --strict --no-optimize
expect '= 5 11' run "$stored"/dense-{symbol.json,0000.params} --input "x=$x" --output "$work/long" --threads 2
cmp "$work"/{short,long}/output-0.npy
expect FullyConnected bench "$model" -s 3x2 --seconds 0 --profile --trace "$work/trace.json"
grep -q traceEvents "$work/trace.json"
expect '"median_ms"' bench "$model" --shape x=3x2 --seconds 0 --json
expect FullyConnected inspect "$model"
expect '^digraph' inspect "$model" --dot
expect '^[0-9]+\.[0-9]+\.[0-9]+$' --version

DNNL_OPS_MAX_ISA=portable DNNL_OPS_JIT=0 DNNL_OPS_MATH=strict OMP_NUM_THREADS=3 \
  expect 'portable.*off.*3.*strict' info
DNNL_OPS_VERBOSE=1 DNNL_OPS_CACHE_MB=0 expect FullyConnected run "$model" -i "$x"
