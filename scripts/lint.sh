#!/usr/bin/env bash
# Usage: lint.sh format BUILD, or lint.sh check BUILD [FILE...], where the files narrow clang-tidy.
# `make format` and `make lint` prepare the build folder and call this.
set -euo pipefail

action=$1
build=$2
shift 2
tools=$build/python-tools/bin

# sources PATTERN...: committed or new, but neither ignored nor deleted.
sources() {
  git ls-files --cached --others --exclude-standard "$@" | while read -r file; do
    if [[ -e $file ]]; then echo "$file"; fi
  done
}
mapfile -t cpp < <(sources '*.h' '*.cc' '*.c')
mapfile -t python < <(sources '*.py' '*.pyi')
mapfile -t annotated < <(sources '*.py' '*.pyi' ':!tests')
mapfile -t shell < <(sources '*.sh' .ci/run)

if [[ $action == format ]]; then
  clang-format -i "${cpp[@]}"
  "$tools/ruff" format --no-cache "${python[@]}"
  exit
fi

clang-format --dry-run --Werror "${cpp[@]}"
"$tools/ruff" format --no-cache --check "${python[@]}"
"$tools/ruff" check --no-cache "${python[@]}"
"$tools/mypy" --strict --ignore-missing-imports --cache-dir "$build/mypy-cache" "${annotated[@]}"
shellcheck "${shell[@]}"
"$tools/python" scripts/check_includes.py "${cpp[@]}"

# Headers are checked through the files that include them.
units=("$@")
if ((${#units[@]} == 0)); then
  patterns=('*.cc')
  if ! grep -q benchmarks/onednn/ "$build/lint/compile_commands.json"; then
    echo "Without oneDNN, which 'make bench' fetches, clang-tidy skips benchmarks/onednn."
    patterns+=(':!benchmarks/onednn')
  fi
  if ! grep -q plugins/mxnet/ "$build/lint/compile_commands.json"; then
    echo "Without -DDNNL_OPS_MXNET_DIR in CMAKE_ARGS, clang-tidy skips plugins/mxnet."
    patterns+=(':!plugins/mxnet')
  fi
  mapfile -t units < <(sources "${patterns[@]}")
fi

# Version 22 leaves system headers alone, and so takes half the time that Debian's does.
tidy=$build/clang-tidy/bin/clang-tidy
[[ -x $tidy ]] || "$(dirname "$0")/from_conda_forge.sh" "$build/clang-tidy" clang-tools=22 clang-22 llvm-openmp ||
  tidy=clang-tidy
"$tools/python" scripts/tidy.py "$tidy" "$build/lint" "${units[@]}"
