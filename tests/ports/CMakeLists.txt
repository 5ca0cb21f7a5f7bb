# The scripts beside this file that need an emulator or another toolchain run through make.
if(DNNL_OPS_X86 AND NOT DNNL_OPS_SANITIZER)
  add_test(NAME planted_leaks COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/planted_leaks.sh ${CMAKE_CXX_COMPILER})
  # A builder who asks for AVX throughout gets it throughout.
  include(CheckCXXSymbolExists)
  check_cxx_symbol_exists(__AVX__ "" DNNL_OPS_BASELINE_HAS_AVX)
  if(NOT DNNL_OPS_BASELINE_HAS_AVX)
    add_test(NAME isa_symbols COMMAND ${PROJECT_SOURCE_DIR}/scripts/check_isa_symbols.sh ${PROJECT_BINARY_DIR})
  endif()
endif()
