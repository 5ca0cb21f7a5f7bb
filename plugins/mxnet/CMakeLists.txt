# The Python package carries these sources, which dnnl_ops.mxnet.load() compiles at its first use.
set(package_lib ${PROJECT_BINARY_DIR}/python/dnnl_ops/lib)
set(wheel_only COMPONENT python EXCLUDE_FROM_ALL)
if(TARGET dnnl_ops_python)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${package_lib}/mxnet SYMBOLIC)
  install(DIRECTORY ./ DESTINATION dnnl_ops/lib/mxnet ${wheel_only} PATTERN CMakeLists.txt EXCLUDE)
endif()

# The rest builds the plugin ahead of time.
if(NOT DNNL_OPS_MXNET_DIR)
  return()
endif()
set(interface ${DNNL_OPS_MXNET_DIR}/src/lib_api.cc)
if(NOT EXISTS ${interface})
  message(FATAL_ERROR "DNNL_OPS_MXNET_DIR must be the folder of MXNet's Python package, "
                      "but ${interface} is missing.")
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(dnnl_ops_mxnet MODULE ${sources} ${interface})
set_source_files_properties(${interface} PROPERTIES COMPILE_OPTIONS -w)
target_include_directories(dnnl_ops_mxnet SYSTEM PRIVATE ${DNNL_OPS_MXNET_DIR}/include)
target_link_libraries(dnnl_ops_mxnet PRIVATE dnnl_ops::dnnl_ops OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS})
target_link_options(dnnl_ops_mxnet PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

if(TARGET dnnl_ops_python)
  add_dependencies(dnnl_ops_python dnnl_ops_mxnet)
  set_target_properties(dnnl_ops_mxnet PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package_lib})
  install(TARGETS dnnl_ops_mxnet LIBRARY DESTINATION dnnl_ops/lib ${wheel_only})
endif()
