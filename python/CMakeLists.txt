# The Python package: in the build folder for development, and as the install component of a wheel.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(nanobind CONFIG REQUIRED)
find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS src/*.cc)
nanobind_add_module(dnnl_ops_python NB_DOMAIN dnnl_ops NB_SUPPRESS_WARNINGS PROTECT_STACK ${sources})
target_compile_options(nanobind-static-ps PRIVATE -w $<$<CONFIG:Release>:-O2>)
target_compile_definitions(dnnl_ops_python PRIVATE DNNL_OPS_VERSION="${PROJECT_VERSION}")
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
set(soname libdnnl_ops.so.${PROJECT_VERSION_MAJOR})
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/include ${package}/include SYMBOLIC)
file(CREATE_LINK ${PROJECT_BINARY_DIR}/src/${soname} ${package}/lib/${soname} SYMBOLIC)
file(CREATE_LINK ${PROJECT_BINARY_DIR}/tools/dnnl-ops ${package}/bin/dnnl-ops SYMBOLIC)
