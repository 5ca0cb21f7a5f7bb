# What the library itself needs. All but OpenMP are used as headers only.
if(NOT CMAKE_SIZEOF_VOID_P EQUAL 8)
  message(FATAL_ERROR "dnnl_ops needs a 64-bit target")
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 12)
  message(FATAL_ERROR "dnnl_ops needs GCC 12 or later for its vector shuffles, or Clang; "
                      "this is GCC ${CMAKE_CXX_COMPILER_VERSION}")
endif()

find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(Threads REQUIRED)
find_package(Eigen3 REQUIRED NO_MODULE)
find_path(DMLC_INCLUDE_DIR dmlc/parameter.h REQUIRED)
find_path(NLOHMANN_INCLUDE_DIR nlohmann/json.hpp REQUIRED)
find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  set(DNNL_OPS_X86 ON)
  find_path(XBYAK_INCLUDE_DIR xbyak/xbyak.h REQUIRED)
endif()
