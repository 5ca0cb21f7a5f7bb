# These two need all of the library instrumented, and so share the build of scripts/sanitize.sh.
if(DNNL_OPS_SANITIZER)
  foreach(part attributes inference)
    add_executable(fuzz_${part} ${part}.cc)
    target_link_libraries(fuzz_${part} PRIVATE dnnl_ops_problems)
    target_compile_options(fuzz_${part} PRIVATE -fsanitize=fuzzer-no-link)
    target_link_options(fuzz_${part} PRIVATE -fsanitize=fuzzer)
    add_test(NAME fuzz_${part} COMMAND fuzz_${part} -seed=1 -runs=2000 -verbosity=0 -print_funcs=0)
  endforeach()
  return()
endif()

# The readers and the passes are instrumented. The kernels get valid problems, and are slow to compile.
set(sanitizers -fsanitize=address,undefined -fno-sanitize=vptr,function -fno-sanitize-recover=all)
target_compile_options(dnnl_ops_planning PRIVATE -gline-tables-only -fsanitize=fuzzer-no-link ${sanitizers})

foreach(reader npy params symbol onnx onnx_run)
  add_executable(fuzz_${reader} readers.cc)
  target_compile_definitions(fuzz_${reader} PRIVATE DNNL_OPS_READER="${reader}")
  target_link_libraries(fuzz_${reader} PRIVATE dnnl_ops_internal)
  target_link_options(fuzz_${reader} PRIVATE -fsanitize=fuzzer ${sanitizers})
endforeach()
