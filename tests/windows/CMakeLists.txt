kiln_test(windows USES kiln_static)

# A program that knows ggml by its DLLs alone. scripts/windows.sh installs them, and without them the test is skipped.
add_executable(ggml_host host/main.cpp)
add_test(NAME Programs COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/programs.sh ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR}
                               ${CMAKE_CROSSCOMPILING_EMULATOR})
set_tests_properties(Programs PROPERTIES SKIP_RETURN_CODE 77)
