file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
set(simd_sources ${sources})
list(FILTER simd_sources INCLUDE REGEX "\\.simd\\.cc$")
list(FILTER sources EXCLUDE REGEX "\\.simd\\.cc$")
if(NOT DNNL_OPS_X86)
  list(FILTER sources EXCLUDE REGEX "\\.x86\\.cc$")
endif()

# What code needs in order to see inside the library: its own objects, and tests.
add_library(dnnl_ops_private INTERFACE)
target_include_directories(dnnl_ops_private INTERFACE . ${PROJECT_SOURCE_DIR}/include)
target_include_directories(dnnl_ops_private SYSTEM INTERFACE
  ${DMLC_INCLUDE_DIR} ${NLOHMANN_INCLUDE_DIR} ${PROTOZERO_INCLUDE_DIR} ${XBYAK_INCLUDE_DIR})
target_compile_definitions(dnnl_ops_private INTERFACE
  DMLC_LOG_STACK_TRACE=0 DMLC_LOG_BEFORE_THROW=0 EIGEN_DONT_PARALLELIZE)
# Kernels write their FMAs out, so that results do not depend on what the compiler fuses.
target_compile_options(dnnl_ops_private INTERFACE -ffp-contract=off -fno-math-errno)
# `omp simd` is only a hint, but Clang warns of each loop where it cannot follow it.
target_compile_options(dnnl_ops_private INTERFACE $<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed>)
target_link_libraries(dnnl_ops_private INTERFACE OpenMP::OpenMP_CXX Threads::Threads Eigen3::Eigen)

set(objects)
function(add_objects name)
  cmake_parse_arguments(arg "" "" "SOURCES;FLAGS" ${ARGN})
  add_library(dnnl_ops_${name} OBJECT ${arg_SOURCES})
  target_link_libraries(dnnl_ops_${name} PRIVATE dnnl_ops_private)
  target_compile_options(dnnl_ops_${name} PRIVATE -fno-semantic-interposition ${arg_FLAGS})
  set_target_properties(dnnl_ops_${name} PROPERTIES
    POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
  set(objects ${objects} $<TARGET_OBJECTS:dnnl_ops_${name}> PARENT_SCOPE)
endfunction()

# These run once for a model or a plan, so they are built for compile time and size.
set(planning_sources ${sources})
set(planning "/src/(io/|graph/(passes/|program|source|plan))")
list(FILTER planning_sources INCLUDE REGEX ${planning})
list(FILTER sources EXCLUDE REGEX ${planning})

# Narrowest first: of two copies of an inline function, the linker keeps the first.
add_objects(common SOURCES ${sources} FLAGS $<$<CONFIG:Release>:-O2>)
add_objects(planning SOURCES ${planning_sources} FLAGS $<$<CONFIG:Release>:-Os>)
precompile(dnnl_ops_common operator/ops/prelude.h)
precompile(dnnl_ops_planning graph/program.h base/error.h)
add_objects(portable SOURCES ${simd_sources})
if(DNNL_OPS_X86)
  set(avx2_flags -mavx2 -mfma -mf16c -mbmi2)
  set(avx512_flags ${avx2_flags} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  foreach(isa avx2 avx512)
    string(TOUPPER ${isa} name)
    if(isa IN_LIST isas_left_out)  # By Sanitizers.cmake, to save compiling.
      target_compile_definitions(dnnl_ops_private INTERFACE DNNL_OPS_WITHOUT_${name})
    else()
      add_objects(${isa} SOURCES ${simd_sources} FLAGS -DDNNL_OPS_BUILD_${name} ${${isa}_flags})
    endif()
  endforeach()
endif()

add_library(dnnl_ops ${objects})
add_library(dnnl_ops::dnnl_ops ALIAS dnnl_ops)
target_include_directories(dnnl_ops PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(dnnl_ops PUBLIC cxx_std_17)
target_link_libraries(dnnl_ops PRIVATE OpenMP::OpenMP_CXX Threads::Threads)
set_target_properties(dnnl_ops PROPERTIES
  LINKER_LANGUAGE CXX VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
  LINK_DEPENDS ${PROJECT_SOURCE_DIR}/cmake/exports.map)
target_link_options(dnnl_ops PRIVATE "LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map")

# The same objects with their hidden symbols in reach, for tests that look inside.
add_library(dnnl_ops_internal STATIC EXCLUDE_FROM_ALL ${objects})
target_link_libraries(dnnl_ops_internal PUBLIC dnnl_ops_private)
set_target_properties(dnnl_ops_internal PROPERTIES LINKER_LANGUAGE CXX)
