cmake_minimum_required(VERSION 3.18)
project(c_consumer LANGUAGES C)

find_package(dnnl_ops REQUIRED)
add_executable(program program.c)
target_compile_options(program PRIVATE -std=c99 -pedantic -Wall -Wextra -Werror)
target_link_libraries(program PRIVATE dnnl_ops::dnnl_ops)
