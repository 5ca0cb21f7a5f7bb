# Each folder holds programs and files that were made for one release. They are never edited.
find_package(GTest REQUIRED)

file(GLOB programs CONFIGURE_DEPENDS */*.cc)
add_executable(dnnl_ops_release_tests operators_test.cc ${programs})
target_compile_options(dnnl_ops_release_tests PRIVATE $<$<CONFIG:Release>:-O0>)
target_compile_definitions(dnnl_ops_release_tests PRIVATE RELEASES="${CMAKE_CURRENT_SOURCE_DIR}")
target_include_directories(dnnl_ops_release_tests SYSTEM PRIVATE ${DLPACK_INCLUDE_DIR} ${DMLC_INCLUDE_DIR})
target_link_libraries(dnnl_ops_release_tests PRIVATE dnnl_ops::dnnl_ops Eigen3::Eigen GTest::gtest_main)
add_test(NAME releases COMMAND dnnl_ops_release_tests --gtest_brief=1)

file(GLOB scripts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*.sh)
foreach(script ${scripts})
  add_test(NAME release/${script} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${script} $<TARGET_FILE:dnnl-ops>)
endforeach()
