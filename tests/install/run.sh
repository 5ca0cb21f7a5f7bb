#!/usr/bin/env bash
# Usage: run.sh CMAKE BUILD, with CXX and CXXFLAGS as the library was built.
# Installs the library, moves it, and uses it from outside the checkout by CMake and by pkg-config.
set -euo pipefail

cmake=$1
build=$2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -r "$(dirname "$0")/consumer" "$work"
cd "$work"

fail() {
  echo "$1" >&2
  exit 1
}
check_output() {
  local output
  output=$("$@")
  [[ $output == "14 1 caught" ]] || fail "$* printed '$output'"
}

DESTDIR=$work/staged "$cmake" --install "$build" --prefix /prefix
mv staged/prefix moved
libdir=$(dirname "$(dirname "$(find "$work/moved" -name dnnl_ops.pc)")")

"$cmake" -S consumer -B by-cmake -DCMAKE_PREFIX_PATH="$work/moved"
"$cmake" --build by-cmake
check_output by-cmake/consumer

# The public headers must also compile as C++20.
flags=$(PKG_CONFIG_LIBDIR=$libdir/pkgconfig PKG_CONFIG_PATH='' pkg-config --cflags --libs dnnl_ops)
# shellcheck disable=SC2086 # Both hold several words.
"$CXX" ${CXXFLAGS:-} -std=c++20 -Wall -Wextra -Werror consumer/consumer.cc $flags -o by-pkg-config
check_output env LD_LIBRARY_PATH="$libdir" ./by-pkg-config

# Each name that the shared library exports must be one from the public headers.
[[ -e $libdir/libdnnl_ops.so ]] || exit 0
nm --dynamic --defined-only --demangle --format=just-symbols "$libdir/libdnnl_ops.so" |
  sed -E 's/^(typeinfo|typeinfo name|vtable) for //; s/(\[abi:|\().*//' | sort -u >exported
while read -r name; do
  [[ $name == dnnl_ops::* ]] || fail "libdnnl_ops.so exports $name"
  grep -rqwF -- "${name##*::}" moved/include || fail "libdnnl_ops.so exports $name, which is not public"
done <exported
