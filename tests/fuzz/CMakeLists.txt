# Only what sees a file's contents is instrumented. The kernels get valid problems, and are slow to
# compile.
set(sanitizers -fsanitize=address,undefined -fno-sanitize=vptr,function -fno-sanitize-recover=all)
file(GLOB_RECURSE guarded ${PROJECT_SOURCE_DIR}/src/io/*.cc ${PROJECT_SOURCE_DIR}/src/graph/*.cc
     ${PROJECT_SOURCE_DIR}/src/base/*.cc)
set_property(SOURCE ${guarded} TARGET_DIRECTORY dnnl_ops_common
             PROPERTY COMPILE_OPTIONS -O1 -gline-tables-only -fsanitize=fuzzer-no-link ${sanitizers})

foreach(reader npy params symbol onnx onnx_run)
  add_executable(fuzz_${reader} readers.cc)
  target_compile_definitions(fuzz_${reader} PRIVATE DNNL_OPS_READER="${reader}")
  target_link_libraries(fuzz_${reader} PRIVATE dnnl_ops_internal)
  target_link_options(fuzz_${reader} PRIVATE -fsanitize=fuzzer ${sanitizers})
  list(APPEND fuzzers fuzz_${reader})
endforeach()
add_custom_target(fuzzers DEPENDS ${fuzzers})
