#!/usr/bin/env bash
# Usage: subdirectory.sh CMAKE [BUILD [OPTION...]], with CXX and CMAKE_PREFIX_PATH as usual.
# Configures parent/, and reads what its compile commands would do. Given a folder BUILD, it also
# compiles the library there and runs the parent's program.
set -euo pipefail

cmake=$1
here=$(realpath "$(dirname "$0")")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

fail() {
  echo "$1" >&2
  exit 1
}
configure() { "$cmake" -S "$here/parent" -DDNNL_OPS_SOURCE="$here/../.." --log-level=WARNING -B "$@"; }
command_for() { grep -E "\"command\".* -c [^ ]*$1" "$work/compile_commands.json" || fail "Nothing compiles $1"; }

CXXFLAGS='' configure "$work" -DCMAKE_EXPORT_COMPILE_COMMANDS=ON
for source in '/kernels/matmul/tile\.simd\.cc' '/kernels/matmul/gemm\.cc' '/io/npy\.cc'; do
  commands=$(command_for "$source")
  while read -r line; do
    [[ $line == *" -O"[23s]" "* ]] || fail "Not optimised: $line"
    [[ ${line##*-ffp-contract=fast} == *-fno-fast-math*-ffp-contract=off* ]] || fail "Inexact math: $line"
    [[ $line != *" -flto"* && $line == *-std=c++17* ]] || fail "Took the parent's settings: $line"
  done <<<"$commands"
done
line=$(command_for '/consumer\.dir/')
for ours in -Wall -O2 -fopenmp -fno-fast-math -DDMLC -DEigen -fvisibility; do
  [[ $line != *" $ours"* ]] || fail "The parent got $ours: $line"
done
for part in tests tools examples benchmarks; do
  [[ ! -e $work/dnnl_ops/$part ]] || fail "The parent got the library's $part"
done

(($# > 1)) || exit 0
configure "${@:2}"
"$cmake" --build "$2" --parallel "$(nproc)"
output=$("$2/consumer")
[[ $output == "14 1 caught" ]] || fail "The parent's program printed '$output'"
