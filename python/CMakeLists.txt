# The Python package: in the build folder for development. Wheel.cmake installs it.
if(NOT BUILD_SHARED_LIBS)
  message(FATAL_ERROR "The Python package needs -DBUILD_SHARED_LIBS=ON")
endif()
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_DIR OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(nanobind 3.1 CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS src/*.cc)
# The stable ABI takes effect in a wheel for Python 3.12 or later, where nanobind has it.
nanobind_add_module(dnnl_ops_python NB_DOMAIN dnnl_ops NB_SUPPRESS_WARNINGS PROTECT_STACK STABLE_ABI ${sources})
get_target_property(nanobind_library dnnl_ops_python LINK_LIBRARIES)
list(FILTER nanobind_library INCLUDE REGEX "^nanobind")
target_compile_options(${nanobind_library} PRIVATE -w $<$<CONFIG:Release>:-O2>)
# `make lint`, which links nothing, holds the sources to that ABI under Python 3.11 too.
if(DNNL_OPS_LINT AND Python_VERSION VERSION_GREATER_EQUAL 3.11)
  target_compile_definitions(dnnl_ops_python PRIVATE Py_LIMITED_API=0x030B0000 NB_BACKEND_MODULE=none)
endif()
# nanobind optimizes for size, which would leave these loops without vectors.
set_source_files_properties(src/bernoulli.cc PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
target_include_directories(dnnl_ops_python SYSTEM PRIVATE ${DLPACK_INCLUDE_DIR})
target_link_libraries(dnnl_ops_python PRIVATE dnnl_ops::dnnl_ops OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS})
# A RUNPATH would hide the interpreter's RPATH, and so load the system's libstdc++ and libgomp where a
# conda environment has its own.
target_link_options(dnnl_ops_python PRIVATE LINKER:--disable-new-dtags)

set(package ${CMAKE_CURRENT_BINARY_DIR}/dnnl_ops)
set_target_properties(dnnl_ops_python PROPERTIES
  OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH "$ORIGIN/lib")

# The build folder's package has links where the wheel has files.
file(MAKE_DIRECTORY ${package}/bin ${package}/lib)
file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/dnnl_ops dnnl_ops/*)
list(REMOVE_ITEM entries __pycache__)
foreach(entry ${entries})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/dnnl_ops/${entry} ${package}/${entry} SYMBOLIC)
endforeach()
set(soname libdnnl_ops.so.${DNNL_OPS_ABI_VERSION})
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/include ${package}/include SYMBOLIC)
file(CREATE_LINK ${PROJECT_BINARY_DIR}/src/${soname} ${package}/lib/${soname} SYMBOLIC)
file(CREATE_LINK ${PROJECT_BINARY_DIR}/tools/dnnl-ops ${package}/bin/dnnl-ops SYMBOLIC)

if(SKBUILD_METADATA_DIR)
  include(Wheel.cmake)
endif()
