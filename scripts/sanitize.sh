#!/usr/bin/env bash
# Usage: sanitize.sh address|thread BUILD full|quick|build [CTEST_OPTION... | TARGET...]
# Builds with Clang under a sanitizer, and runs the tests. `quick` runs fewer cases of each, and
# leaves out the largest tests, and the AVX-512 kernels, which take the longest to compile.
set -euo pipefail

root=$(dirname "$0")/..
sanitizer=$1
build=$2
extent=$3
shift 3

# Kernels that will not run are not compiled. ThreadSanitizer sees no access wider than 16 bytes.
skips=
if [[ $extent == quick ]] || ! grep -qsw avx512bw /proc/cpuinfo; then skips=avx512; fi
[[ $sanitizer == address ]] || skips="avx2;avx512"
fuzzers=$([[ $sanitizer == address ]] && echo ON || echo OFF)

# With relative paths in its keys, ccache serves every clone.
if command -v ccache >/dev/null; then
  CCACHE_BASEDIR=$(realpath "$root")
  export CMAKE_CXX_COMPILER_LAUNCHER=ccache CCACHE_BASEDIR CCACHE_NOHASHDIR=1
fi

CXX=clang++ cmake -S "$root" -B "$build" --log-level=WARNING -DDNNL_OPS_WERROR=ON \
  -DDNNL_OPS_SANITIZER="$sanitizer" -DDNNL_OPS_SANITIZER_SKIPS="$skips" -DCMAKE_CXX_FLAGS_RELEASE= \
  -DDNNL_OPS_BUILD_FUZZERS="$fuzzers" -DDNNL_OPS_BUILD_{EXAMPLES,BENCHMARKS}=OFF
[[ $extent != build ]] || exec cmake --build "$build" --target "$@"

if [[ $sanitizer == address ]]; then
  cmake --build "$build"
  export UBSAN_OPTIONS=print_stacktrace=1
  # Clang 14 misjudges the bounds of a module's thread-local storage, and crashes looking for leaks.
  export ASAN_OPTIONS=intercept_tls_get_addr=0
  known_leaks=$(realpath "$root/tests/leaks.supp")
  export LSAN_OPTIONS="print_suppressions=0 suppressions='$known_leaks'"
  # The consumer of the installed package is built without the sanitizer's runtime.
  tests=(-E install)
else
  cmake --build "$build" --target dnnl_ops_stress_tests dnnl_ops_thread_tests
  # OpenMP's runtime is not instrumented. Archer, which comes with it, reports its barriers instead.
  archer=$(clang++ -print-resource-dir)/../../libarcher.so
  [[ ! -e $archer ]] || export OMP_TOOL_LIBRARIES=$archer
  export TSAN_OPTIONS="halt_on_error=1 ignore_noninstrumented_modules=1"
  tests=(-R '^(soak|threads)$')
fi
if [[ $extent == quick ]]; then
  export DNNL_OPS_TEST_SCALE=${DNNL_OPS_TEST_SCALE:-0.05}
  # Their point is their size, so no scale shortens them, and they would take more than all the rest.
  large=('LargeSizes.*' 'ScratchMemory.Of*' 'Cache.NewBatchSizes*' '*VeryLongChain*' '*At2048Channels*'
    'Matmul.PastCacheBlocksOnEveryAxis*' 'Convolution.PastTheCaches*')
  export GTEST_FILTER=${GTEST_FILTER:--$(IFS=: && echo "${large[*]}")}
fi
ctest --test-dir "$build" --output-on-failure --no-tests=error -j "$(nproc)" "${tests[@]}" "$@"
