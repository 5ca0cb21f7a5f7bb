find_package(CLI11 REQUIRED)

# The library does their work, so they are built for compile time.
add_compile_options($<$<CONFIG:Release>:-O0>)

add_library(dnnl_ops_forms STATIC reference/forms.cc)
target_include_directories(dnnl_ops_forms PUBLIC .)
target_link_libraries(dnnl_ops_forms PUBLIC dnnl_ops::dnnl_ops)

add_executable(dnnl_ops_reference reference/main.cc)
target_link_libraries(dnnl_ops_reference PRIVATE dnnl_ops_forms)

add_executable(dnnl-ops
  command/bench.cc command/inputs.cc command/main.cc command/predict.cc command/render.cc)
# It times tasks of a microsecond, so its own share of that must be small.
set_source_files_properties(command/predict.cc PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O2>)
target_link_libraries(dnnl-ops PRIVATE dnnl_ops::dnnl_ops CLI11::CLI11)
file(RELATIVE_PATH bindir_to_libdir ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(dnnl-ops PROPERTIES INSTALL_RPATH "$ORIGIN/${bindir_to_libdir}")
install(TARGETS dnnl-ops)
