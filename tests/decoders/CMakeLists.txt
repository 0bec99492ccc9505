add_executable(decode_filter decode_filter.cpp)
target_link_libraries(decode_filter PRIVATE kiln_static kiln_gguf)

# ./test installs the gguf package. Without it, the test is skipped.
add_test(NAME Decoders.MatchTheGgufPackageBitForBit
         COMMAND sh -c [["$0" -c 'import gguf' || exit 77; exec "$0" "$@"]] ${PROJECT_BINARY_DIR}/venv/bin/python
                 ${CMAKE_CURRENT_SOURCE_DIR}/decoders_test.py $<TARGET_FILE:decode_filter>)
set_tests_properties(Decoders.MatchTheGgufPackageBitForBit PROPERTIES SKIP_RETURN_CODE 77)
