#!/usr/bin/env bash
# Usage: build_wheels.sh FOLDER
# Builds wheels for glibc 2.28 into FOLDER with conda-forge's compiler, and tests each in new
# environments. The library is compiled once for all of them.
set -euo pipefail

scripts=$(realpath "$(dirname "$0")")
folder=$(realpath -m "$1")
toolchain=$folder/toolchain
subdir=linux-$(uname -m | sed s/x86_64/64/)

# fetch FOLDER PACKAGE...
fetch() {
  [[ -e $1/conda-meta ]] || "$scripts/from_conda_forge.sh" "$@" || {
    echo "This needs micromamba, mamba or conda on the PATH, and conda-forge's ${*:2}." >&2
    exit 1
  }
}
# shellcheck disable=SC2046 # Only x86-64 has that word.
fetch "$toolchain" "gxx_$subdir=12" "sysroot_$subdir=2.28" cli11 dlpack dmlc eigen nlohmann_json \
  $([[ $subdir != linux-64 ]] || echo xbyak)
# conda-forge lacks these headers, and its compiler does not look in /usr/include.
ln -sfn /usr/include/protozero "$toolchain/include/protozero"

run_make() { make -C "$scripts/.." --no-print-directory BUILD="$folder/build" INSTALL_PACKAGES=0 "$@"; }
build() {
  # Systems of that age have a libstdc++ that is too old, so each binary hides a copy of its own.
  CXX=$toolchain/bin/$(uname -m)-conda-linux-gnu-g++ CMAKE_PREFIX_PATH=$toolchain \
    LDFLAGS="-s -static-libstdc++ -Wl,--exclude-libs,ALL,--gc-sections,-rpath-link,$toolchain/lib" \
    run_make wheel
}

rm -f "$folder"/*.whl
for version in 3.10 3.11 3.12 3.13; do
  fetch "$folder/python$version" "python=$version"
  export PYTHON=$folder/python$version/bin/python
  # The wheel of 3.12 is on the stable ABI, and serves every later version.
  [[ $version == 3.13 ]] || build
  "$scripts/test_pip_install.sh" "$folder"/build/wheel/*manylinux_2_2[78]*.whl
  # The MXNet plugin is compiled by the system's compiler, as a user's would be.
  [[ $version != 3.11 ]] || run_make --assume-old=wheel test-mxnet test-torch
  cp "$folder"/build/wheel/*.whl "$folder"
done
ls "$folder"/*.whl
