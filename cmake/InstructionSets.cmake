# DNNL_OPS_ISAS lists the instruction sets beyond the baseline that the vector kernels are built for,
# and <isa>_flags has the flags of each.
include(CheckCXXSourceCompiles)

set(DNNL_OPS_ISAS)
set(avx2_flags -mavx2 -mfma -mf16c -mbmi2)
set(avx512_flags ${avx2_flags} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
set(sve256_flags -march=armv8.2-a+sve -msve-vector-bits=256)
set(rvv_flags -march=rv64gcv)

# Adds the set if the compiler takes `source` with its flags. -DDNNL_OPS_WITH_<ISA>=OFF says no for it.
function(dnnl_ops_try_isa isa source)
  string(TOUPPER DNNL_OPS_WITH_${isa} found)
  list(JOIN ${isa}_flags " " CMAKE_REQUIRED_FLAGS)
  set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
  check_cxx_source_compiles("${source}" ${found} FAIL_REGEX "conflicts with")
  if(${found})
    set(DNNL_OPS_ISAS ${DNNL_OPS_ISAS} ${isa} PARENT_SCOPE)
  else()
    message(STATUS "dnnl_ops is built without its ${isa} kernels")
  endif()
endfunction()

if(DNNL_OPS_X86)
  set(DNNL_OPS_ISAS avx2 avx512)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  dnnl_ops_try_isa(sve256 [[
    #include <arm_sve.h>
    typedef svfloat32_t Fixed __attribute__((arm_sve_vector_bits(256)));
    typedef float Vec __attribute__((vector_size(32)));
    Vec Root(Vec x) { return Vec(Fixed(svsqrt_x(svptrue_b8(), svfloat32_t(Fixed(x))))); }]])
elseif(CMAKE_SYSTEM_PROCESSOR STREQUAL "riscv64")
  # GCC has no such functions, and its intrinsics would tie the kernels to one length of register.
  dnnl_ops_try_isa(rvv [[
    typedef float Vec __attribute__((vector_size(16)));
    Vec Root(Vec x) { return __builtin_elementwise_sqrt(__builtin_elementwise_fma(x, x, x)); }]])
endif()
