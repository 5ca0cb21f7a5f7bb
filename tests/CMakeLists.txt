# docs/testing.md describes the suite.
find_package(GTest REQUIRED)

# Tests are built for compile time. Only the harness and the references have loops that matter.
add_compile_options($<$<CONFIG:Release>:-O1>)
if(DNNL_OPS_SANITIZER)
  add_compile_definitions(DNNL_OPS_SANITIZER_${DNNL_OPS_SANITIZER})
endif()

# It names no library, since one executable links the shared library and the other its objects.
file(GLOB harness_sources CONFIGURE_DEPENDS harness/*.cc)
add_library(dnnl_ops_harness STATIC ${harness_sources})
target_include_directories(dnnl_ops_harness PUBLIC . ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(dnnl_ops_harness PUBLIC GTest::gtest GTest::gtest_main)
# Every element of every case goes through these.
set_source_files_properties(harness/random.cc harness/tensor.cc PROPERTIES
  COMPILE_OPTIONS "$<$<CONFIG:Release>:-O3>;-fno-math-errno")

file(GLOB_RECURSE operator_sources CONFIGURE_DEPENDS operators/*.cc)
file(GLOB loopless_sources CONFIGURE_DEPENDS interface/*.cc hosts/*.cc networks/*.cc)
add_library(dnnl_ops_loopless_tests OBJECT ${loopless_sources})
target_compile_options(dnnl_ops_loopless_tests PRIVATE $<$<CONFIG:Release>:-O0>)
target_compile_definitions(dnnl_ops_loopless_tests PRIVATE DNNL_OPS_COMMAND="$<TARGET_FILE:dnnl-ops>")
if(avx512 IN_LIST isas_left_out)  # By Sanitizers.cmake.
  set_source_files_properties(hosts/dispatch_test.cc PROPERTIES COMPILE_DEFINITIONS DNNL_OPS_WITHOUT_AVX512)
endif()
target_include_directories(dnnl_ops_loopless_tests SYSTEM PRIVATE ${DLPACK_INCLUDE_DIR} ${DMLC_INCLUDE_DIR})
target_link_libraries(dnnl_ops_loopless_tests PRIVATE
  dnnl_ops_harness Eigen3::Eigen OpenMP::OpenMP_CXX Threads::Threads)

add_executable(dnnl_ops_tests ${operator_sources})
target_link_libraries(dnnl_ops_tests PRIVATE dnnl_ops_loopless_tests dnnl_ops_harness dnnl_ops::dnnl_ops)
add_dependencies(dnnl_ops_tests dnnl-ops)
dnnl_ops_precompile(dnnl_ops_loopless_tests harness/harness.h)
dnnl_ops_precompile(dnnl_ops_tests harness/harness.h)

if(cxx_std_20 IN_LIST CMAKE_CXX_COMPILE_FEATURES)
  add_library(dnnl_ops_cxx20_headers OBJECT cxx20_headers.cc)
  target_link_libraries(dnnl_ops_cxx20_headers PRIVATE dnnl_ops::dnnl_ops Eigen3::Eigen)
  target_include_directories(dnnl_ops_cxx20_headers SYSTEM PRIVATE ${DLPACK_INCLUDE_DIR})
  target_compile_features(dnnl_ops_cxx20_headers PRIVATE cxx_std_20)
  add_dependencies(dnnl_ops_tests dnnl_ops_cxx20_headers)
endif()

# Several tests run at once with more threads than cores, where spinning would only waste time.
# add_suite(name target [filter]), where GTEST_FILTER applies if there is no filter.
function(add_suite name target)
  list(TRANSFORM ARGN PREPEND --gtest_filter= OUTPUT_VARIABLE filter)
  add_test(NAME ${name} COMMAND ${target} --gtest_brief=1 ${filter})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT OMP_WAIT_POLICY=passive TIMEOUT 900)
endfunction()

# A prime, so that no shard gets all the tests of one code path.
set(shards 7)
foreach(shard RANGE 1 ${shards})
  math(EXPR index "${shard} - 1")
  add_suite(shard_${shard} dnnl_ops_tests)
  set_property(TEST shard_${shard} APPEND PROPERTY ENVIRONMENT
               GTEST_TOTAL_SHARDS=${shards} GTEST_SHARD_INDEX=${index})
endforeach()

file(GLOB inside_sources CONFIGURE_DEPENDS kernels/*.cc inside/*.cc)
add_executable(dnnl_ops_kernel_tests ${inside_sources})
target_link_libraries(dnnl_ops_kernel_tests PRIVATE dnnl_ops_harness dnnl_ops_internal)
dnnl_ops_precompile(dnnl_ops_kernel_tests harness/harness.h)
add_suite(kernels dnnl_ops_kernel_tests)

add_subdirectory(stress)

if(DNNL_OPS_SANITIZER STREQUAL "thread")
  add_executable(dnnl_ops_thread_tests hosts/threads_test.cc hosts/host_operator_test.cc networks/builder.cc networks/graph_test.cc
                 networks/decoder.cc networks/stream_test.cc)
  target_compile_options(dnnl_ops_thread_tests PRIVATE -O0 -gline-tables-only)
  target_link_libraries(dnnl_ops_thread_tests PRIVATE dnnl_ops_harness dnnl_ops::dnnl_ops OpenMP::OpenMP_CXX)
  add_suite(threads dnnl_ops_thread_tests "*Threads*")
endif()
