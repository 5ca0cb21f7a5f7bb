#!/usr/bin/env bash
# Usage: check_isa_symbols.sh BUILD
# Code built for AVX2 or AVX-512 must be reachable only through that ISA's kernel tables. Otherwise
# an older CPU could run it: as the copy of an inline function that the linker happened to keep, or
# as a static initialiser.
set -euo pipefail

status=0
# check ISA VALUE, where VALUE is the ISA's number in the Isa enum.
check() {
  local objects object strays
  mapfile -t objects < <(find "$build/src/CMakeFiles/dnnl_ops_$1.dir" -name '*.o')
  if ((${#objects[@]} == 0)); then
    echo "$build holds no $1 objects" >&2
    exit 1
  fi
  for object in "${objects[@]}"; do
    # The DW.ref symbols are pointers that unwinding uses, with no code behind them.
    strays=$(nm --demangle --defined-only --extern-only "$object" |
      sed -E "/\(dnnl_ops::Isa\)$2\b/d; / DW\.ref\./d")
    if [[ $(readelf --sections --wide "$object") == *.init_array* ]]; then
      strays+=$'\na static initialiser'
    fi
    if [[ -n $strays ]]; then
      printf '%s shares code that is not marked as %s:\n%s\n' "$object" "$1" "$strays" >&2
      status=1
    fi
  done
  echo "Checked ${#objects[@]} $1 objects"
}

build=$1
check avx2 10
check avx512 20
exit $status
