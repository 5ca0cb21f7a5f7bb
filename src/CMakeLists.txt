file(GLOB_RECURSE sources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS *.cc)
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
  ${DLPACK_INCLUDE_DIR} ${DMLC_INCLUDE_DIR} ${NLOHMANN_INCLUDE_DIR} ${PROTOZERO_INCLUDE_DIR}
  ${XBYAK_INCLUDE_DIR})
target_compile_definitions(dnnl_ops_private INTERFACE
  DMLC_LOG_STACK_TRACE=0 DMLC_LOG_BEFORE_THROW=0 EIGEN_DONT_PARALLELIZE)
# In a static library, the linker would mix these headers' inline code with a host's copy, which
# may be of another version or built for other instructions.
target_compile_definitions(dnnl_ops_private INTERFACE Eigen=dnnl_ops_eigen Xbyak=dnnl_ops_xbyak)
# These follow the builder's flags, and so overrule them. Kernels write their FMAs out, so that
# results do not depend on what the compiler fuses. LTO could move code between instruction sets.
# Clang's -fno-fast-math turns contraction on, and warns if it was `fast` before.
target_compile_options(dnnl_ops_private INTERFACE
  "SHELL:-ffp-contract=off -fno-fast-math -ffp-contract=off" -fno-math-errno -fno-lto)
# `omp simd` is only a hint, but Clang warns of each loop where it cannot follow it.
target_compile_options(dnnl_ops_private INTERFACE $<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed>)
target_link_libraries(dnnl_ops_private INTERFACE OpenMP::OpenMP_CXX Threads::Threads Eigen3::Eigen)

set(objects)
function(dnnl_ops_add_objects name)
  cmake_parse_arguments(arg "" "" "SOURCES;FLAGS" ${ARGN})
  add_library(dnnl_ops_${name} OBJECT ${arg_SOURCES})
  target_link_libraries(dnnl_ops_${name} PRIVATE dnnl_ops_private)
  target_compile_options(dnnl_ops_${name} PRIVATE -fno-semantic-interposition ${arg_FLAGS})
  set_target_properties(dnnl_ops_${name} PROPERTIES
    POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON
    INTERPROCEDURAL_OPTIMIZATION OFF UNITY_BUILD OFF)
  set(objects ${objects} $<TARGET_OBJECTS:dnnl_ops_${name}> PARENT_SCOPE)
endfunction()

# These run once for a model, so they are built for compile time and size.
set(planning_sources ${sources})
set(planning "^(io/|graph/(source|gradient|program|passes|compile)/)")
list(FILTER planning_sources INCLUDE REGEX ${planning})
list(FILTER sources EXCLUDE REGEX ${planning})

# Narrowest first: of two copies of an inline function, the linker keeps the first.
dnnl_ops_add_objects(common SOURCES ${sources} FLAGS $<$<NOT:$<CONFIG:Debug>>:-O2>)
dnnl_ops_add_objects(planning SOURCES ${planning_sources} FLAGS $<$<NOT:$<CONFIG:Debug>>:-Os>)
dnnl_ops_precompile(dnnl_ops_common operator/prelude.h)
dnnl_ops_precompile(dnnl_ops_planning graph/program/program.h base/error.h)
# Vector kernels are optimised in Debug too, where they would otherwise keep no value in a register,
# and would emit the standard library's inline functions with wide instructions.
dnnl_ops_add_objects(portable SOURCES ${simd_sources} FLAGS -O3)
dnnl_ops_precompile_only(dnnl_ops_portable kernels/simd/convert.h)
foreach(isa IN LISTS DNNL_OPS_ISAS)
  string(TOUPPER ${isa} name)
  if(isa IN_LIST isas_left_out)  # By Sanitizers.cmake, to save compiling.
    target_compile_definitions(dnnl_ops_private INTERFACE DNNL_OPS_WITHOUT_${name})
    continue()
  elseif(NOT DNNL_OPS_X86)
    target_compile_definitions(dnnl_ops_private INTERFACE DNNL_OPS_WITH_${name})
  endif()
  dnnl_ops_add_objects(${isa} SOURCES ${simd_sources} FLAGS -O3 -DDNNL_OPS_BUILD_${name} ${${isa}_flags})
  if(DNNL_OPS_X86)  # GCC 12 crashes on a precompiled <arm_sve.h>.
    dnnl_ops_precompile_only(dnnl_ops_${isa} kernels/simd/convert.h)
  endif()
endforeach()

set_source_files_properties(base/version.cc PROPERTIES
  COMPILE_DEFINITIONS DNNL_OPS_VERSION="${PROJECT_VERSION}" SKIP_PRECOMPILE_HEADERS ON)

add_library(dnnl_ops ${objects})
add_library(dnnl_ops::dnnl_ops ALIAS dnnl_ops)
target_include_directories(dnnl_ops PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(dnnl_ops PUBLIC cxx_std_17)
target_link_libraries(dnnl_ops PRIVATE OpenMP::OpenMP_CXX Threads::Threads)
set_target_properties(dnnl_ops PROPERTIES
  LINKER_LANGUAGE CXX VERSION ${PROJECT_VERSION} SOVERSION ${DNNL_OPS_ABI_VERSION}
  LINK_DEPENDS ${PROJECT_SOURCE_DIR}/cmake/exports.map)
target_link_options(dnnl_ops PRIVATE "LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map")
# After -Ofast or its like, the compiler would link code that makes every user flush subnormals.
target_link_options(dnnl_ops PRIVATE -O2 -fno-fast-math -fno-unsafe-math-optimizations)
# Threads run the library's code when they end, so dlclose must not unmap it, nor a module that holds it.
target_link_options(dnnl_ops PRIVATE LINKER:-z,nodelete)
if(NOT BUILD_SHARED_LIBS)
  target_link_options(dnnl_ops INTERFACE LINKER:-z,nodelete)
endif()

# The same objects with their hidden symbols in reach, for tests that look inside.
add_library(dnnl_ops_internal STATIC EXCLUDE_FROM_ALL ${objects})
target_link_libraries(dnnl_ops_internal PUBLIC dnnl_ops_private)
set_target_properties(dnnl_ops_internal PROPERTIES LINKER_LANGUAGE CXX)
