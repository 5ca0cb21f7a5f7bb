# A toolchain file for Debian's g++-riscv64-linux-gnu, with clang-19 for the vector extension.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR riscv64)
set(CMAKE_CXX_COMPILER ${CMAKE_CURRENT_LIST_DIR}/riscv64-compiler.sh)
set(CMAKE_C_COMPILER riscv64-linux-gnu-gcc)
