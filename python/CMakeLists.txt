# The Python package: in the build folder for development, and as the install component of a wheel.
if(NOT BUILD_SHARED_LIBS)
  message(FATAL_ERROR "The Python package needs -DBUILD_SHARED_LIBS=ON")
endif()
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_DIR OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(nanobind 3.1 CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS src/*.cc)
nanobind_add_module(dnnl_ops_python NB_DOMAIN dnnl_ops NB_SUPPRESS_WARNINGS PROTECT_STACK ${sources})
target_compile_options(nanobind-static-ps PRIVATE -w $<$<CONFIG:Release>:-O2>)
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

# A wheel cannot hold links, so the library goes in once, under the name that programs ask for.
set(wheel_only COMPONENT python EXCLUDE_FROM_ALL)
install(TARGETS dnnl_ops_python LIBRARY DESTINATION dnnl_ops ${wheel_only})
install(PROGRAMS $<TARGET_FILE:dnnl_ops> RENAME ${soname} DESTINATION dnnl_ops/lib ${wheel_only})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include DESTINATION dnnl_ops ${wheel_only})
if(TARGET dnnl-ops)
  set_property(TARGET dnnl-ops APPEND PROPERTY INSTALL_RPATH "$ORIGIN/../lib")
  install(TARGETS dnnl-ops RUNTIME DESTINATION dnnl_ops/bin ${wheel_only})
endif()
