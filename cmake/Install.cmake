# The library, its headers and notices, a CMake package and a pkg-config file. The tree can be moved.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/dnnl_ops)
install(TARGETS dnnl_ops EXPORT dnnl_ops-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/dnnl_ops TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)
install(DIRECTORY ${notices_dir}/binaries/ DESTINATION ${CMAKE_INSTALL_DOCDIR}/notices OPTIONAL)
install(EXPORT dnnl_ops-targets NAMESPACE dnnl_ops:: DESTINATION ${package_dir})

get_target_property(library_type dnnl_ops TYPE)
if(library_type STREQUAL "STATIC_LIBRARY")
  # A C compiler would not add the C++ runtime by itself.
  set(runtime ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES})
  list(FILTER runtime INCLUDE REGEX "^((std)?c\\+\\+|m)$")
  list(JOIN runtime " -l" runtime)
  set(static_libs "${OpenMP_CXX_FLAGS} -pthread -Wl,-z,nodelete -l${runtime}")
endif()
file(RELATIVE_PATH libdir_to_includedir
     ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})

# Not in the build folder's top, where find_package would take them for a complete package.
set(generated ${PROJECT_BINARY_DIR}/package)
configure_file(cmake/dnnl_ops-config.cmake.in ${generated}/dnnl_ops-config.cmake @ONLY)
configure_file(cmake/dnnl_ops.pc.in ${generated}/dnnl_ops.pc @ONLY)
write_basic_package_version_file(${generated}/dnnl_ops-config-version.cmake
                                 COMPATIBILITY AnyNewerVersion)
install(FILES ${generated}/dnnl_ops-config.cmake ${generated}/dnnl_ops-config-version.cmake
        DESTINATION ${package_dir})
install(FILES ${generated}/dnnl_ops.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
