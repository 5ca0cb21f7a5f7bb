#!/usr/bin/env bash
# Usage: smoke_test.sh BENCH
# Runs each mode briefly, which with oneDNN also compares results, and tries bad input. No time is
# judged here.
set -euo pipefail

bench=$1
chart=$(dirname "$0")/chart.py
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# expect STATUS TEXT OPTION...
expect() {
  local status=0 output
  output=$("$bench" --seconds 0 "${@:3}" 2>&1) || status=$?
  if [[ $status != "$1" || $output != *"$2"* ]]; then
    printf 'With %s, expected status %s and "%s", but got status %s and:\n%s\n' \
      "${*:3}" "$1" "$2" "$status" "$output" >&2
    exit 1
  fi
}
# refuses LINE TEXT
refuses() {
  printf '# A comment\n%s\n' "$1" >"$work/bad.txt"
  expect 1 "bad.txt:2: $2" --cases "$work/bad.txt"
}

expect 0 "movement residual add_n" --list
expect 0 "tiny/layer-norm" --mode overhead
expect 0 "weight-grad" --mode overhead --filter conv --split --threads 1
expect 0 "length/scores" --mode prepare --filter 'scores|fc' --threads 1
expect 0 "8 -> 80" --mode scaling --cases "$(dirname "$0")/tiny-cases.txt" --filter conv3x3
expect 0 "movement random-10" --mode sweep --count 10 --threads 1

"$bench" --mode sweep --list >"$work/sweep.txt"
"$bench" --cases "$work/sweep.txt" --list | cmp - "$work/sweep.txt"

printf '\xEF\xBB\xBFodd <"a|b"> softmax 2x3 # why\r\n\r\n' >"$work/odd.txt"
expect 0 'odd/<"a|b">' --cases "$work/odd.txt" --json "$work/odd.json"
if grep -q '"ratio"' "$work/odd.json" && command -v python3 >/dev/null; then
  python3 "$chart" "$work/odd.json" "$work/odd.svg" | grep -F '(\<"a\|b"\>, '
  python3 -c 'import sys, xml.dom.minidom as xml; xml.parse(sys.argv[1])' "$work/odd.svg"
fi

if command -v python3 >/dev/null; then python3 -B "$(dirname "$0")/results.py" --check; fi

refuses "a b softmax" "expected: family name operator shapes"
refuses "a b Nothing 1x2" "unknown operator 'Nothing'"
refuses "a b softmax 2x3 @types=half" "'half' is not the name of a type"
refuses "a b softmax 2x3 @type=int8" "'@type=int8' is none of"
refuses "a b softmax 2xx3" "'2xx3' is not a shape"
refuses "a b softmax 2x3,2x3" "expected 1 input shape(s), found 2"
refuses "a b softmax 2x3 axis" "'axis' is not key=value"
refuses "a b softmax 2x3 axis=0 axis=1" "attribute 'axis' is given twice"
refuses "a b softmax 2x3 axes=1" "softmax"
echo "a b softmax 100000x100000" >"$work/huge.txt"
expect 1 "the limit is" --cases "$work/huge.txt"
expect 1 "cannot be read" --cases "$work/none.txt"
expect 1 "no case matches" --filter nothing
expect 1 "--filter '('" --filter '('
expect 1 "cannot be written" --json "$work/no/folder.json"
