# dnnl_ops_precompile(target headers...) nearly halves the time that the target takes to compile.
# Compiler caches cannot keep what uses a precompiled header, so with one of those there is none.
function(dnnl_ops_precompile target)
  if(NOT CMAKE_CXX_COMPILER_LAUNCHER)
    target_precompile_headers(${target} PRIVATE <algorithm> <array> <cmath> <cstring> <functional> <map>
                              <memory> <mutex> <numeric> <set> ${ARGN})
  endif()
endfunction()
