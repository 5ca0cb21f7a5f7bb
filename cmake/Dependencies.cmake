# What the library, the command and the Python package need. All but OpenMP are headers only.
if(NOT CMAKE_SIZEOF_VOID_P EQUAL 8)
  message(FATAL_ERROR "dnnl_ops needs a 64-bit target")
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 12)
  message(FATAL_ERROR "dnnl_ops needs GCC 12 or later for its vector shuffles, or Clang; "
                      "this is GCC ${CMAKE_CXX_COMPILER_VERSION}")
endif()

# One error names all that is missing, since under pip each attempt is slow and its output long.
set(missing)
macro(need found package)
  if(NOT ${found})
    string(APPEND missing " ${package}")
  endif()
endmacro()
macro(need_header variable header package)
  find_path(${variable} ${header})
  need(${variable} ${package})
endmacro()

find_package(Threads REQUIRED)
find_package(OpenMP COMPONENTS CXX)
need(OpenMP_CXX_FOUND libomp-dev)
find_package(Eigen3 QUIET NO_MODULE)
need(Eigen3_FOUND libeigen3-dev)
need_header(DLPACK_INCLUDE_DIR dlpack/dlpack.h libdlpack-dev)
need_header(DMLC_INCLUDE_DIR dmlc/parameter.h libdmlc-dev)
need_header(NLOHMANN_INCLUDE_DIR nlohmann/json.hpp nlohmann-json3-dev)
need_header(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp libprotozero-dev)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  set(DNNL_OPS_X86 ON)
  need_header(XBYAK_INCLUDE_DIR xbyak/xbyak.h libxbyak-dev)
endif()

if(DNNL_OPS_BUILD_TOOLS)
  find_package(CLI11 QUIET)
  need(CLI11_FOUND libcli11-dev)
endif()
if(DNNL_OPS_BUILD_PYTHON)
  find_package(Python 3.10 COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
  need(Python_FOUND python3-dev)
endif()

if(missing)
  message(FATAL_ERROR "dnnl_ops cannot be built without these packages, by their Debian names:\n"
                      "  apt-get install${missing}\n"
                      "If they are in a folder of their own, set CMAKE_PREFIX_PATH.")
endif()
