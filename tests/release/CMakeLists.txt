# Each folder here is a release, named by its commit.
file(GLOB symbol_lists CONFIGURE_DEPENDS */symbols.txt)
separate_arguments(flags UNIX_COMMAND "${CMAKE_CXX_FLAGS}")
foreach(list ${symbol_lists})
  cmake_path(GET list PARENT_PATH folder)
  cmake_path(GET folder FILENAME release)
  foreach(case Examples Layouts Symbols Records)
    add_test(NAME Release.${release}.${case} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check.sh ${case} ${folder}
                                                     ${PROJECT_BINARY_DIR} ${flags})
    set_tests_properties(Release.${release}.${case} PROPERTIES SKIP_RETURN_CODE 77)
  endforeach()
endforeach()
