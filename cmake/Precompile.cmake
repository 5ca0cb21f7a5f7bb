# These nearly halve the time that a target takes to compile. Compiler caches cannot keep what uses a
# precompiled header, so with one of those there is none.

# dnnl_ops_precompile_only(target headers...)
function(dnnl_ops_precompile_only target)
  if(NOT CMAKE_CXX_COMPILER_LAUNCHER)
    target_precompile_headers(${target} PRIVATE ${ARGN})
  endif()
endfunction()

# The same, with the standard headers that most files use.
function(dnnl_ops_precompile target)
  dnnl_ops_precompile_only(${target} <algorithm> <array> <cmath> <cstring> <functional> <map> <memory> <mutex>
                           <numeric> <set> ${ARGN})
endfunction()
