foreach(case Installed Library Packed Fetched Wheel)
  add_test(NAME Package.${case} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check.sh ${case} ${PROJECT_SOURCE_DIR}
                                        ${PROJECT_BINARY_DIR})
  set_tests_properties(Package.${case} PROPERTIES SKIP_RETURN_CODE 77)
endforeach()
# Each builds kiln once more. CI has time for one, and tries the wheel for Windows.
set_tests_properties(Package.Fetched PROPERTIES LABELS slow)
set_tests_properties(Package.Wheel PROPERTIES LABELS "slow;release")
