#!/usr/bin/env bash
# Usage: run.sh CMAKE BUILD, with CXX and CXXFLAGS as the library was built.
# Installs the library, moves it, and uses it from outside the checkout by CMake and by pkg-config:
# from C++, from C, from C++ with the old ABI of libstdc++, and from Python through ctypes.
set -euo pipefail

cmake=$1
build=$2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$(realpath "$(dirname "$0")/../..")
cp -r "$root"/tests/install/{consumer,c_consumer} "$work"
cp "$root/tests/release/2.0/program.c" "$work/c_consumer"
dense=$root/tests/release/1.0/stored/dense.onnx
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
# shellcheck disable=SC2086 # These hold several words.
"$CXX" ${CXXFLAGS:-} -std=c++20 -Wall -Wextra -Werror consumer/consumer.cc $flags ${LDFLAGS:-} -o by-pkg-config
check_output env LD_LIBRARY_PATH="$libdir" ./by-pkg-config

for name in dlpack dmlc eigen nlohmann_json protozero; do
  grep -rqiE 'copyright|licen[cs]e' "moved/share/doc/dnnl_ops/notices/$name" || fail "No notice of $name"
done

# The C compiler that belongs to CXX.
CC=$(sed -E 's/clang\+\+/clang/; s/g\+\+/gcc/; s/c\+\+/cc/' <<<"$CXX")
export CC
"$cmake" -S c_consumer -B c-by-cmake -DCMAKE_PREFIX_PATH="$work/moved"
"$cmake" --build c-by-cmake
c-by-cmake/program "$dense" "$root/tests/release/2.0/stored/history.onnx"

export LD_LIBRARY_PATH=$libdir
# shellcheck disable=SC2016 # These are the marks of a block of code.
sed -n '/^```c$/,/^```$/{/^```/!p}' "$root/docs/embedding.md" >manual.c
# shellcheck disable=SC2086
"$CC" ${CFLAGS:-} -std=c99 -pedantic -Wall -Wextra -Werror manual.c $flags ${LDFLAGS:-} -o manual
[[ $(./manual "$dense") == 5 ]] || fail "The manual's C program printed something else"
# shellcheck disable=SC2086
"$CXX" ${CXXFLAGS:-} -std=c++11 -D_GLIBCXX_USE_CXX11_ABI=0 -Wall -Wextra -Werror c_consumer/old_abi.cc $flags ${LDFLAGS:-} -o old-abi
./old-abi "$dense"

[[ -e $libdir/libdnnl_ops.so ]] || exit 0
python3 -I -S c_consumer/through_ctypes.py "$libdir/libdnnl_ops.so" "$dense"

# Each name that the shared library exports must be one from the public headers.
nm --dynamic --defined-only --demangle --format=just-symbols "$libdir/libdnnl_ops.so" |
  sed -E 's/^(typeinfo|typeinfo name|vtable) for //; s/(\[abi:|\().*//' | sort -u >exported
while read -r name; do
  [[ $name == dnnl_ops::* || $name == dnnl_ops_* ]] || fail "libdnnl_ops.so exports $name"
  grep -rqwF -- "${name##*::}" moved/include || fail "libdnnl_ops.so exports $name, which is not public"
done <exported
