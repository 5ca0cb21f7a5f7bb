# Checks of what the documents say about the registry.
find_package(GTest REQUIRED)

add_executable(dnnl_ops_docs_tests ports_test.cc pytorch_table_test.cc)
target_compile_options(dnnl_ops_docs_tests PRIVATE $<$<CONFIG:Release>:-O0>)
target_compile_definitions(dnnl_ops_docs_tests PRIVATE DOCS_FOLDER="${PROJECT_SOURCE_DIR}/docs")
target_link_libraries(dnnl_ops_docs_tests PRIVATE dnnl_ops_forms GTest::gtest_main)
add_test(NAME docs COMMAND dnnl_ops_docs_tests --gtest_brief=1)

add_test(NAME reference_is_current
         COMMAND sh -c [["$0" | diff -u "$1" - || ! echo "Run 'make docs' to bring it up to date."]]
                 $<TARGET_FILE:dnnl_ops_reference> ${PROJECT_SOURCE_DIR}/docs/reference.md)
