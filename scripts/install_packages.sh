#!/usr/bin/env bash
# Usage: install_packages.sh GROUP...
# Looks for what the groups need, wherever it came from. On Debian and Ubuntu it installs what is
# missing; elsewhere it names that and fails.
set -euo pipefail

compiler=${CXX:-c++}
python=${PYTHON:-python3}
missing=()

has_header() {
  local flags=() prefixes prefix
  IFS=: read -ra prefixes <<<"${CMAKE_PREFIX_PATH:-}"
  for prefix in "${prefixes[@]}"; do flags+=("-I$prefix/include"); done
  # shellcheck disable=SC2086 # CXX and CXXFLAGS may each hold several words.
  printf '#if !__has_include(<%s>)\n#error\n#endif\n' "$1" |
    $compiler ${CXXFLAGS:-} "${flags[@]}" -E -x c++ - &>/dev/null
}
has_command() { command -v "${1%% *}" >/dev/null; }
has_python_header() { [[ -e $("$python" -c 'import sysconfig; print(sysconfig.get_path("include"))')/Python.h ]]; }
is_installed() { [[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == installed ]]; }

# need PACKAGE TEST...
need() {
  local package=$1
  shift
  "$@" &>/dev/null || is_installed "$package" || [[ " ${missing[*]} " == *" $package "* ]] ||
    missing+=("$package")
}

for group in "$@"; do
  case $group in
    library)
      need g++ has_command "$compiler"
      need cmake has_command cmake
      if [[ ${CMAKE_GENERATOR:-} == Ninja ]]; then need ninja-build has_command ninja; fi
      # GCC brings its own OpenMP, and Clang does not.
      if has_command "$compiler"; then need libomp-dev has_header omp.h; fi
      need libdlpack-dev has_header dlpack/dlpack.h
      need libdmlc-dev has_header dmlc/parameter.h
      need libprotozero-dev has_header protozero/pbf_reader.hpp
      need nlohmann-json3-dev has_header nlohmann/json.hpp
      need libeigen3-dev has_header eigen3/Eigen/Core
      if [[ $(uname -m) == x86_64 ]]; then need libxbyak-dev has_header xbyak/xbyak.h; fi
      ;;
    examples)
      need libcli11-dev has_header CLI/CLI.hpp
      need libtbb-dev has_header oneapi/tbb/flow_graph.h
      need zlib1g-dev has_header zlib.h
      ;;
    benchmarks | tools) need libcli11-dev has_header CLI/CLI.hpp ;;
    tests)
      need libgtest-dev has_header gtest/gtest.h
      need libgmock-dev has_header gmock/gmock.h
      need python3 has_command python3
      need pkg-config has_command pkg-config
      ;;
    arm)
      need g++-aarch64-linux-gnu has_command aarch64-linux-gnu-g++
      need googletest test -d /usr/src/googletest
      ;;
    riscv)
      need g++-riscv64-linux-gnu has_command riscv64-linux-gnu-g++
      need clang-19 has_command clang++-19
      need googletest test -d /usr/src/googletest
      ;;
    emulator) need qemu-user has_command qemu-aarch64 ;;
    fuzz)
      need clang has_command clang++
      if has_command apt-get; then need libclang-rt-dev false; fi
      ;;
    dataset) need dataset-fashion-mnist test -d /usr/share/datasets/fashion-mnist ;;
    python) need python3-venv "$python" -c 'import ensurepip' ;;
    bindings) need python3-dev has_python_header ;;
    format | lint)
      need git has_command git
      need clang-format has_command clang-format
      if [[ $group == lint ]]; then
        need clang-tidy has_command clang-tidy
        need shellcheck has_command shellcheck
        # clang-tidy cannot read GCC's omp.h.
        if has_command apt-get; then need libomp-dev false; fi
      fi
      ;;
    *)
      echo "install_packages.sh: unknown group '$group'" >&2
      exit 2
      ;;
  esac
done
((${#missing[@]} > 0)) || exit 0

# stop REASON
stop() {
  echo "Missing, by their Debian names: ${missing[*]}"
  echo "$1"
  echo "If they are in a folder of their own, set CMAKE_PREFIX_PATH, or pass INSTALL_PACKAGES=0 to make."
  if [[ " ${missing[*]} " == *" dataset-fashion-mnist "* ]]; then
    echo "For the data set, 'make run DATA=folder' takes any folder with Fashion-MNIST's four files."
  fi
  exit 1
} >&2

if ! has_command apt-get || ! has_command dpkg-query; then
  stop "This is not Debian or Ubuntu, so please install your system's equivalents."
fi
as_root=()
if ((EUID != 0)); then
  has_command sudo || stop "There is no sudo, so please install them as root with apt-get."
  as_root=(sudo)
fi
echo "Installing with apt-get: ${missing[*]}"
# One unreachable source should not stop an installation that the others can serve.
"${as_root[@]}" apt-get update -qq || true
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
  apt-get install -qq -y --no-install-recommends "${missing[@]}" || stop "apt-get could not install them."
