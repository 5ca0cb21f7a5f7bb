# What a wheel holds beside the Python sources: the install component `python`.
set(wheel_only COMPONENT python EXCLUDE_FROM_ALL)
install(TARGETS dnnl_ops_python LIBRARY DESTINATION dnnl_ops ${wheel_only})
# A wheel cannot hold links, so the library goes in once, under the name that programs ask for.
install(PROGRAMS $<TARGET_FILE:dnnl_ops> RENAME ${soname} DESTINATION dnnl_ops/lib ${wheel_only})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include DESTINATION dnnl_ops ${wheel_only})
if(TARGET dnnl-ops)
  set_property(TARGET dnnl-ops APPEND PROPERTY INSTALL_RPATH "$ORIGIN/../lib")
  install(TARGETS dnnl-ops RUNTIME DESTINATION dnnl_ops/bin ${wheel_only})
endif()

# nanobind compiles in a hash table, whose notice is the first comment of its header.
file(GLOB nanobind_notice ${nanobind_DIR}/../../nanobind-*.dist-info/licenses/LICENSE)
file(COPY ${nanobind_notice} DESTINATION ${notices_dir}/wheel/nanobind)
file(READ ${nanobind_DIR}/../ext/robin_map/include/tsl/robin_map.h header)
string(FIND "${header}" "*/" length)
string(SUBSTRING "${header}" 0 ${length} comment)
file(WRITE ${notices_dir}/wheel/robin_map/LICENSE "${comment}*/\n")
install(DIRECTORY ${notices_dir}/binaries/ ${notices_dir}/wheel/
        DESTINATION ${SKBUILD_METADATA_DIR}/licenses/notices OPTIONAL ${wheel_only})

# The rest is for `make wheel`, whose wheel goes to other machines.
if(NOT DNNL_OPS_PATCHELF)
  return()
endif()

# Those may have no OpenMP runtime. auditwheel would add one under a new name, and its threads would
# compete with a framework's. Under its own name, a process loads only one: see _openmp.py.
set(runtime ${OpenMP_CXX_LIBRARIES})
list(FILTER runtime INCLUDE REGEX "omp[^/]*$")
get_filename_component(runtime ${runtime} REALPATH)
execute_process(COMMAND ${DNNL_OPS_PATCHELF} --print-soname ${runtime}
                OUTPUT_VARIABLE runtime_name OUTPUT_STRIP_TRAILING_WHITESPACE)
install(PROGRAMS ${runtime} RENAME ${runtime_name} DESTINATION dnnl_ops/lib ${wheel_only})
if(runtime_name MATCHES "gomp")
  dnnl_ops_add_notice(wheel ${runtime} libgomp libgomp1 gcc-libs libgcc)
  # conda's package has only the exception to this licence.
  file(GLOB licence /usr/share/common-licenses/GPL-3 /usr/share/licenses/libgcc/COPYING3)
  file(COPY ${licence} DESTINATION ${notices_dir}/wheel/libgomp)
else()
  string(REGEX MATCH "^[0-9]+" release ${CMAKE_CXX_COMPILER_VERSION})
  dnnl_ops_add_notice(wheel ${runtime} llvm-openmp libomp5-${release} libomp)
endif()

# No binary may look into a folder of this machine, and the library must find that runtime.
function(search_only file folder)
  install(CODE "
    execute_process(COMMAND [[${DNNL_OPS_PATCHELF}]] --force-rpath --set-rpath [[${folder}]]
                    \"\${CMAKE_INSTALL_PREFIX}/dnnl_ops/${file}\" RESULT_VARIABLE failed)
    if(failed)
      message(FATAL_ERROR \"patchelf cannot change ${file}\")
    endif()" ${wheel_only})
endfunction()
search_only($<TARGET_FILE_NAME:dnnl_ops_python> "$ORIGIN/lib")
search_only(lib/${soname} "$ORIGIN")
search_only(bin/dnnl-ops "$ORIGIN/../lib")
