#!/usr/bin/env bash
# Usage: conda.sh FOLDER [CTEST_OPTION...], with more options for CMake in CMAKE_ARGS.
# Builds and tests in FOLDER with conda-forge's newest compiler, CMake and dependencies.
set -euo pipefail

root=$(realpath "$(dirname "$0")/../..")
folder=$(realpath -m "$1")
prefix=$folder/prefix

if ! tool=$(command -v micromamba || command -v mamba || command -v conda); then
  echo "This needs micromamba, mamba or conda on the PATH." >&2
  exit 1
fi
if [[ ! -e $prefix/include/protozero ]]; then
  "$tool" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
    gxx_linux-64 cmake xbyak dmlc eigen nlohmann_json cli11 tbb-devel zlib gtest gmock dlpack
  # The one set of headers that stays the system's. The compiler does not look in /usr/include.
  ln -s /usr/include/protozero "$prefix/include"
fi
activated() { "$tool" run --prefix "$prefix" "$@"; }

# shellcheck disable=SC2086 # It holds several words.
activated cmake -S "$root" -B "$folder" --log-level=WARNING -DCMAKE_PREFIX_PATH="$prefix" ${CMAKE_ARGS:-}
activated cmake --build "$folder"
activated ctest --test-dir "$folder" --output-on-failure --no-tests=error -j "$(nproc)" "${@:2}"
