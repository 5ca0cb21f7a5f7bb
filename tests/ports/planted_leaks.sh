#!/usr/bin/env bash
# Usage: planted_leaks.sh COMPILER
# scripts/check_isa_symbols.sh must pass a sound build, and name each kind of leak planted in it.
set -euo pipefail

compiler=$1
check=$(dirname "$0")/../../scripts/check_isa_symbols.sh
build=$(mktemp -d)
trap 'rm -rf "$build"' EXIT

# compile KIND NAME SOURCE FLAG...
compile() {
  mkdir -p "$build/src/CMakeFiles/dnnl_ops_$1.dir"
  "$compiler" -x c++ -c -o "$build/src/CMakeFiles/dnnl_ops_$1.dir/$2.o" "${@:4}" - <<EOF
namespace dnnl_ops { enum class Isa {}; }
using Vec = float __attribute__((vector_size(64)));
template <dnnl_ops::Isa> void Double(Vec* x) { *x += *x; }
$3
EOF
}

# expect_caught MESSAGE KIND SOURCE FLAG...
expect_caught() {
  local report
  compile "$2" leak "${@:3}"
  if report=$("$check" "$build" 2>&1) || [[ $report != *"leak.o has"*"$1"* ]]; then
    printf 'Expected "%s" for: %s\nGot: %s\n' "$1" "$3" "$report" >&2
    exit 1
  fi
  rm "$build/src/CMakeFiles/dnnl_ops_$2.dir/leak.o"
}

kernel() { echo "template void Double<dnnl_ops::Isa($1)>(Vec*);"; }

if "$check" "$build" 2>/dev/null; then
  echo "An empty build passed" >&2
  exit 1
fi
compile portable kernel "$(kernel 0)"
compile avx2 kernel "$(kernel 10)" -mavx2
compile avx512 kernel "$(kernel 20)" -mavx512f
"$check" "$build"

expect_caught "shared symbol Half(float)" avx2 \
  'inline float Half(float x) { return x / 2; } [[gnu::used]] static auto* use = &Half;' -mavx2
expect_caught "shared symbol void Double<(dnnl_ops::Isa)10>" avx512 "$(kernel 10)" -mavx512f
expect_caught "static initialiser" avx512 'float Read(); [[gnu::used]] static float x = Read() * 3;' -mavx512f
expect_caught "wide instruction in <void Double" avx2 "$(kernel 10)" -mavx512f
expect_caught "wide instruction in <void Double" common "$(kernel 0)" -mavx
expect_caught "wide instruction in <Shift" common 'long Shift(long a, long b) { return a << b; }' -O2 -mbmi2
