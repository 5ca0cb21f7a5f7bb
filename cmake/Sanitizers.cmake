# Builds for scripts/sanitize.sh, with Clang. The flags are chosen for compile time: instrumenting
# every inlined vector operation in full would take six times as long.
set(DNNL_OPS_SANITIZER "" CACHE STRING "address (with UBSan) or thread; see scripts/sanitize.sh")
set(DNNL_OPS_SANITIZER_SKIPS "" CACHE STRING "Kernels that a sanitizer's build omits: avx512, or avx2;avx512")
mark_as_advanced(DNNL_OPS_SANITIZER DNNL_OPS_SANITIZER_SKIPS)

if(DNNL_OPS_SANITIZER STREQUAL "address")
  # Only the library is instrumented, so that the tests' references keep their speed.
  set(library_checks -fsanitize=address,undefined -fno-sanitize=vptr,function -fno-sanitize-recover=all
                     -fsanitize-address-outline-instrumentation)
  set(kernel_checks -fno-sanitize=null,alignment,pointer-overflow,object-size,bool,enum
                    -fno-sanitize-address-use-after-scope)
  add_link_options(-fsanitize=address,undefined)
elseif(DNNL_OPS_SANITIZER STREQUAL "thread")
  add_compile_options(-fsanitize=thread)
  add_link_options(-fsanitize=thread)
elseif(DNNL_OPS_SANITIZER)
  message(FATAL_ERROR "DNNL_OPS_SANITIZER must be address or thread, not ${DNNL_OPS_SANITIZER}")
endif()
if(DNNL_OPS_SANITIZER)
  set(isas_left_out ${DNNL_OPS_SANITIZER_SKIPS})
endif()

# Called once the library's targets exist. Only the kernels are worth optimising.
function(dnnl_ops_sanitize_library)
  if(NOT DNNL_OPS_SANITIZER)
    return()
  endif()
  set(kernel_options -O1 -fno-unroll-loops ${kernel_checks})
  # The vector kernels have targets of their own, whose precompiled headers get these options too.
  file(GLOB_RECURSE kernels ${PROJECT_SOURCE_DIR}/src/kernels/*.cc)
  list(FILTER kernels EXCLUDE REGEX "\\.simd\\.cc$")
  set_property(SOURCE ${kernels} DIRECTORY src PROPERTY COMPILE_OPTIONS ${kernel_options})
  set_property(SOURCE ${kernels} DIRECTORY src PROPERTY SKIP_PRECOMPILE_HEADERS ON)
  get_property(targets DIRECTORY src PROPERTY BUILDSYSTEM_TARGETS)
  foreach(target ${targets})
    get_target_property(type ${target} TYPE)
    if(type STREQUAL "OBJECT_LIBRARY")
      target_compile_options(${target} PRIVATE -O0 -gline-tables-only ${library_checks})
    endif()
    if(target MATCHES "^dnnl_ops_(portable|avx2|avx512)$")
      target_compile_options(${target} PRIVATE ${kernel_options})
    endif()
  endforeach()
  if(DNNL_OPS_BUILD_FUZZERS)
    file(GLOB_RECURSE guided ${PROJECT_SOURCE_DIR}/src/base/*.cc ${PROJECT_SOURCE_DIR}/src/operator/*.cc)
    set_property(SOURCE ${guided} DIRECTORY src PROPERTY COMPILE_OPTIONS
                 -fsanitize-coverage=inline-8bit-counters,pc-table,trace-cmp)
  endif()
endfunction()
