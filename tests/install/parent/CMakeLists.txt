# A project that takes the library in by add_subdirectory, with habits that would harm it.
cmake_minimum_required(VERSION 3.18)
project(parent LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION ON)
add_compile_options(-ffast-math -ffp-contract=fast)
add_link_options(-ffast-math)

set(settings BUILD_SHARED_LIBS CMAKE_BUILD_TYPE CMAKE_CXX_FLAGS CMAKE_CXX_STANDARD CMAKE_EXPORT_COMPILE_COMMANDS)
foreach(setting ${settings})
  set(before_${setting} "${${setting}}")
endforeach()
add_subdirectory(${DNNL_OPS_SOURCE} dnnl_ops EXCLUDE_FROM_ALL)
foreach(setting ${settings})
  if(NOT "${${setting}}" STREQUAL "${before_${setting}}")
    message(FATAL_ERROR "dnnl_ops changed its parent's ${setting} to '${${setting}}'")
  endif()
endforeach()

add_executable(consumer ../consumer/consumer.cc)
target_link_libraries(consumer PRIVATE dnnl_ops::dnnl_ops)
