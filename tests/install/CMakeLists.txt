# These build programs for this machine.
if(CMAKE_CROSSCOMPILING)
  return()
endif()

add_test(NAME install
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run.sh ${CMAKE_COMMAND} ${PROJECT_BINARY_DIR})
add_test(NAME subdirectory COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/subdirectory.sh ${CMAKE_COMMAND})
set(prefixes ${CMAKE_PREFIX_PATH} $ENV{CMAKE_PREFIX_PATH})
list(JOIN prefixes ":" prefixes)
set_tests_properties(install subdirectory PROPERTIES ENVIRONMENT
  "CXX=${CMAKE_CXX_COMPILER};CXXFLAGS=${CMAKE_CXX_FLAGS};CMAKE_GENERATOR=${CMAKE_GENERATOR}")
set_property(TEST subdirectory APPEND PROPERTY ENVIRONMENT "CMAKE_PREFIX_PATH=${prefixes}")
