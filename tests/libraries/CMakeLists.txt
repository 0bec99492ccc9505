foreach(case Cub Cutlass CutlassExample)
  add_test(NAME Libraries.${case} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check.sh ${case} ${PROJECT_SOURCE_DIR}
                                          ${PROJECT_BINARY_DIR})
  set_tests_properties(Libraries.${case} PROPERTIES SKIP_RETURN_CODE 77)
endforeach()
set_tests_properties(Libraries.Cutlass Libraries.CutlassExample PROPERTIES LABELS slow)
