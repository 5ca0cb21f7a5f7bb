find_package(CLI11 REQUIRED)
find_package(TBB REQUIRED)
find_package(ZLIB REQUIRED)

add_executable(dnnl_ops_convolution convolution.cc)
target_link_libraries(dnnl_ops_convolution PRIVATE dnnl_ops::dnnl_ops)

add_executable(dnnl_ops_mxnet_call_site mxnet_call_site.cc)
target_include_directories(dnnl_ops_mxnet_call_site SYSTEM PRIVATE ${DMLC_INCLUDE_DIR})
target_link_libraries(dnnl_ops_mxnet_call_site PRIVATE dnnl_ops::dnnl_ops)

add_executable(dnnl_ops_flow_graph flow_graph.cc)
target_compile_options(dnnl_ops_flow_graph PRIVATE -O0)
target_link_libraries(dnnl_ops_flow_graph PRIVATE dnnl_ops::dnnl_ops TBB::tbb)

add_library(dnnl_ops_trainer STATIC
  train/dataset.cc train/input_file.cc train/network.cc train/progress.cc train/trainer.cc)
target_link_libraries(dnnl_ops_trainer PUBLIC dnnl_ops::dnnl_ops ZLIB::ZLIB)

add_executable(dnnl_ops_train train/main.cc)
# It only reads options, and takes long to optimise.
target_compile_options(dnnl_ops_train PRIVATE -O0)
target_link_libraries(dnnl_ops_train PRIVATE dnnl_ops_trainer CLI11::CLI11)

if(DNNL_OPS_BUILD_TESTS)
  find_package(GTest REQUIRED)
  add_executable(dnnl_ops_train_test train/train_test.cc)
  target_compile_options(dnnl_ops_train_test PRIVATE -O0)
  target_link_libraries(dnnl_ops_train_test PRIVATE dnnl_ops_trainer GTest::gmock GTest::gtest_main)

  add_test(NAME example_convolution COMMAND dnnl_ops_convolution)
  add_test(NAME example_flow_graph COMMAND dnnl_ops_flow_graph)
  set_tests_properties(example_flow_graph PROPERTIES PASS_REGULAR_EXPRESSION "^10 20 30 40 \n$")
  add_test(NAME example_mxnet_call_site COMMAND dnnl_ops_mxnet_call_site)
  add_test(NAME example_train COMMAND dnnl_ops_train_test)
  set_tests_properties(example_convolution PROPERTIES PASS_REGULAR_EXPRESSION "^4 6 4 6 9 6 4 6 4 \n$")
  set_tests_properties(example_mxnet_call_site PROPERTIES PASS_REGULAR_EXPRESSION "^3.5 0 8.5 \n$")
  set_tests_properties(example_train PROPERTIES ENVIRONMENT OMP_WAIT_POLICY=passive)
endif()
