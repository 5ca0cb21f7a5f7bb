#!/usr/bin/env bash
# Usage: check_isa_symbols.sh BUILD [ISA]
# Proves from an x86-64 build's objects that an older CPU can meet a wide instruction only through
# the kernel table of an ISA that it lacks:
#   1. Baseline objects hold no VEX or EVEX instruction, and AVX2 objects no EVEX one.
#   2. AVX2 and AVX-512 objects give the linker no symbol without their ISA in its name, so it
#      cannot keep their copy of an inline function for everybody.
#   3. They run nothing when the library is loaded or unloaded.
# For another architecture's build, ISA is sve256 or rvv, whose objects must keep the last two rules.
set -euo pipefail

# wide_functions ESCAPES OBJECT names each function with an instruction whose first byte, prefixes
# aside, is one of ESCAPES.
wide_functions() {
  objdump --disassemble --demangle --insn-width=15 "$2" | awk -F '\t' -v escapes="$1" '
    BEGIN { wide = "^((26|2e|36|3e|64|65|67) )*(" escapes ") " }
    /^[0-9a-f]+ <.*>:$/ { name = $0; sub(/^[0-9a-f]+ /, "", name) }
    $2 ~ wide && !seen[name]++ { print "  a wide instruction in " name " " $3 }'
}

# shared_symbols VALUE OBJECT, where VALUE is the ISA's number in the Isa enum. Unwinding needs two
# more: pointers, and Clang's two calls that end the program.
shared_symbols() {
  nm --demangle --defined-only --extern-only --format=just-symbols "$2" |
    sed -E "/\(dnnl_ops::Isa\)$1\b/d; /^DW\.ref\./d; /^__clang_call_terminate$/d; s/^/  the shared symbol /"
}

load_time_code() {
  readelf --sections --symbols --wide "$1" |
    sed -nE 's/.* (\.(preinit_array|init_array|fini_array|ctors|dtors)|IFUNC).*/  a static initialiser (\1)/p' | sort -u
}

vex='c4|c5'
evex=62
status=0
for folder in "$1"/src/CMakeFiles/dnnl_ops_*"${2:-}".dir; do
  [[ -d $folder ]] || break
  while read -r object; do
    leaks=$(case $folder in
      *_avx512.dir) shared_symbols 20 "$object" && load_time_code "$object" ;;
      *_avx2.dir) shared_symbols 10 "$object" && load_time_code "$object" && wide_functions $evex "$object" ;;
      *_sve256.dir) shared_symbols 8 "$object" && load_time_code "$object" ;;
      *_rvv.dir) shared_symbols 6 "$object" && load_time_code "$object" ;;
      *) wide_functions "$vex|$evex" "$object" ;;
    esac)
    if [[ -n $leaks ]]; then
      printf '%s has\n%s\n' "$object" "$leaks" >&2
      status=1
    fi
    checked+=" ${folder##*/dnnl_ops_}"
  done < <(find "$folder" -name '*.o')
done

for kind in ${2:-portable avx2 avx512}; do
  if [[ ${checked:-} != *" $kind.dir"* ]]; then
    echo "$1 holds no $kind objects" >&2
    exit 1
  fi
done
echo "Checked $(wc -w <<<"$checked") objects"
exit $status
