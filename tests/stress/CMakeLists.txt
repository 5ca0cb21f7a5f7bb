# The tests that replace operator new, need a process of their own, or draw from the whole registry.
add_compile_options($<$<CONFIG:Release>:-O0>)

add_library(dnnl_ops_problems STATIC extremes.cc problem.cc trial.cc values.cc)
target_include_directories(dnnl_ops_problems PUBLIC ..)
target_link_libraries(dnnl_ops_problems PUBLIC dnnl_ops::dnnl_ops)

add_executable(dnnl_ops_stress_tests
  allocator.cc extremes_test.cc fork_test.cc out_of_memory_test.cc soak_test.cc)
target_link_libraries(dnnl_ops_stress_tests PRIVATE dnnl_ops_problems dnnl_ops_harness Threads::Threads)
dnnl_ops_precompile(dnnl_ops_stress_tests ../harness/suite.h)
add_suite(soak dnnl_ops_stress_tests "Soak.*:Extremes.*")
add_suite(faults dnnl_ops_stress_tests "-Soak.*:Extremes.*")

add_library(dnnl_ops_plugin MODULE plugin.cc)
target_link_libraries(dnnl_ops_plugin PRIVATE dnnl_ops::dnnl_ops)
add_executable(dnnl_ops_plugin_host plugin_host.cc)
target_link_libraries(dnnl_ops_plugin_host PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
add_dependencies(dnnl_ops_plugin_host dnnl_ops_plugin)
foreach(scenario unload thread_end exit)
  add_test(NAME plugin_${scenario} COMMAND dnnl_ops_plugin_host $<TARGET_FILE:dnnl_ops_plugin> ${scenario})
  set_tests_properties(plugin_${scenario} PROPERTIES
    ENVIRONMENT "OMP_WAIT_POLICY=passive;OMP_NUM_THREADS=3" TIMEOUT 120)
endforeach()

add_executable(dnnl_ops_dense_tests EXCLUDE_FROM_ALL dense_test.cc)
target_link_libraries(dnnl_ops_dense_tests PRIVATE dnnl_ops_harness dnnl_ops::dnnl_ops)
add_executable(dnnl_ops_memory_report EXCLUDE_FROM_ALL memory_report.cc ../networks/builder.cc)
target_link_libraries(dnnl_ops_memory_report PRIVATE dnnl_ops_problems dnnl_ops_harness)

# Never built: it gives clang-tidy their flags in a build without fuzzers.
add_library(dnnl_ops_fuzz_sources OBJECT EXCLUDE_FROM_ALL ../fuzz/attributes.cc ../fuzz/inference.cc)
target_link_libraries(dnnl_ops_fuzz_sources PRIVATE dnnl_ops_problems)
