# They run for a moment, so they are built for compile time.
add_compile_options($<$<CONFIG:Release>:-O0>)

add_library(dnnl_ops_forms STATIC reference/forms.cc)
target_include_directories(dnnl_ops_forms PUBLIC .)
target_link_libraries(dnnl_ops_forms PUBLIC dnnl_ops::dnnl_ops)

add_executable(dnnl_ops_reference reference/main.cc)
target_link_libraries(dnnl_ops_reference PRIVATE dnnl_ops_forms)
