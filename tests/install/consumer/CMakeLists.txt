cmake_minimum_required(VERSION 3.18)
project(consumer LANGUAGES CXX)

find_package(dnnl_ops 1.0 REQUIRED)
add_executable(consumer consumer.cc)
target_link_libraries(consumer PRIVATE dnnl_ops::dnnl_ops)
