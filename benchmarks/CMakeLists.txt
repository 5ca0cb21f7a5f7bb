find_package(CLI11 REQUIRED)
find_package(dnnl 3 CONFIG QUIET)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "no_peer\\.cc$")
add_executable(dnnl_ops_bench ${sources})
target_include_directories(dnnl_ops_bench PRIVATE .)
target_compile_definitions(dnnl_ops_bench PRIVATE DNNL_OPS_CASES_DIR="${CMAKE_CURRENT_SOURCE_DIR}")
target_compile_options(dnnl_ops_bench PRIVATE $<$<CONFIG:Release>:-O2>)
target_link_libraries(dnnl_ops_bench PRIVATE dnnl_ops::dnnl_ops CLI11::CLI11 OpenMP::OpenMP_CXX)
# The FMA peak needs its multiplications and additions fused.
set_source_files_properties(machine.cc PROPERTIES COMPILE_OPTIONS -ffp-contract=fast)
# These only read options, and take long to optimise.
set_source_files_properties(main.cc run.cc PROPERTIES COMPILE_OPTIONS -O0)
set_source_files_properties(machine.cc main.cc run.cc PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
dnnl_ops_precompile(dnnl_ops_bench <dnnl_ops/operators.h> <fstream> <sstream>)

if(dnnl_FOUND AND DNNL_CPU_THREADING_RUNTIME STREQUAL "OMP")
  message(STATUS "The benchmark compares with oneDNN ${dnnl_VERSION}")
  file(GLOB peer_sources CONFIGURE_DEPENDS onednn/*.cc)
  target_sources(dnnl_ops_bench PRIVATE ${peer_sources})
  dnnl_ops_precompile_only(dnnl_ops_bench <oneapi/dnnl/dnnl.hpp>)
  # conda's oneDNN needs the newer libstdc++ and libgomp that lie beside it. The program's search
  # path finds them for every library alike, so the process holds one of each. CMake would warn of
  # just that, so oneDNN goes to the linker as a flag.
  target_include_directories(dnnl_ops_bench SYSTEM PRIVATE
    $<TARGET_PROPERTY:DNNL::dnnl,INTERFACE_INCLUDE_DIRECTORIES>)
  target_link_libraries(dnnl_ops_bench PRIVATE
    -Wl,--allow-shlib-undefined,$<TARGET_FILE:DNNL::dnnl> ${CMAKE_DL_LIBS})
  set_target_properties(dnnl_ops_bench PROPERTIES BUILD_RPATH $<TARGET_FILE_DIR:DNNL::dnnl>)
else()
  message(STATUS "No oneDNN 3 with OpenMP was found, so the benchmark times dnnl_ops alone")
  target_sources(dnnl_ops_bench PRIVATE no_peer.cc)
endif()

add_executable(dnnl_ops_bench_optimizer optimizer/main.cc timing.cc)
target_include_directories(dnnl_ops_bench_optimizer PRIVATE .)
# Without errno, the plain loop's square roots are vectorised.
target_compile_options(dnnl_ops_bench_optimizer PRIVATE -fno-math-errno)
target_link_libraries(dnnl_ops_bench_optimizer PRIVATE dnnl_ops::dnnl_ops OpenMP::OpenMP_CXX)

if(DNNL_OPS_BUILD_TESTS)
  add_test(NAME benchmark
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/smoke_test.sh $<TARGET_FILE:dnnl_ops_bench>)
  set_tests_properties(benchmark PROPERTIES ENVIRONMENT OMP_WAIT_POLICY=passive)
endif()
