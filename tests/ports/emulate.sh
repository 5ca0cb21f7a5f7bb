#!/usr/bin/env bash
# Usage: emulate.sh BUILD ISA EMULATOR [GTEST_FLAG...]
# Runs the build's tests under EMULATOR, a qemu-user command on whose CPU the library must choose
# ISA, which is a name with the features, as `dnnl-ops info` prints them. SHARE=n runs every n-th test only.
set -euo pipefail

build=$1
isa=$2
read -ra emulator <<<"$3"
export DNNL_OPS_TEST_EMULATOR=$3
export DNNL_OPS_TEST_SCALE=${DNNL_OPS_TEST_SCALE:-0.05}
export OMP_WAIT_POLICY=passive

# Otherwise a path would be skipped, and the run would pass on another.
info=$("${emulator[@]}" "$build/tools/dnnl-ops" info)
if [[ $info != *"instruction set: $isa"$'\n'* ]]; then
  printf 'Expected %s under %s, but got:\n%s\n' "$isa" "$3" "$info" >&2
  exit 1
fi

logs=$(mktemp -d)
trap 'rm -rf "$logs"' EXIT
jobs=$(nproc)
share=${SHARE:-1}
# An odd count, so that no process gets all the tests of one code path.
parts=$((2 * jobs + 3))
for program in dnnl_ops_tests dnnl_ops_kernel_tests; do
  for ((part = 0; part < parts; ++part)); do
    while (($(jobs -rp | wc -l) >= jobs)); do wait -n; done
    log=$logs/$program-$part
    {
      GTEST_TOTAL_SHARDS=$((parts * share)) GTEST_SHARD_INDEX=$((part * share)) \
        "${emulator[@]}" "$build/tests/$program" "${@:4}" &>"$log" || mv "$log" "$log.failed"
    } &
  done
done
wait

count() { cat "$logs"/* | grep -cE "^\[ +$1 +\] .* ms\)$" || true; }
echo "$3: $(count OK) passed, $(count FAILED) failed, $(count SKIPPED) skipped"
cat "$logs"/* | sed -n '/: Skipped$/{n;p}' | sort | uniq -c
if compgen -G "$logs/*.failed" >/dev/null; then
  # What is left is each failure's report, and the name of a test that crashed.
  awk '/^\[ RUN/ || FNR == 1 { printf "%s", held; held = "" } { held = held $0 "\n" }
       /^\[ +(OK|SKIPPED) +\]/ { held = "" } END { printf "%s", held }' "$logs"/*.failed |
    grep -vE '^(\[-+\]|Note:|$)' >&2
  exit 1
fi
(($(count OK) > 0))
