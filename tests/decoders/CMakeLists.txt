add_executable(decode_filter decode_filter.cpp)
target_link_libraries(decode_filter PRIVATE kiln_static kiln_gguf)

# ./test installs the gguf package, and scripts/install_llama_cpp.sh installs ggml. A test that lacks one is skipped.
set(ggml_base ${PROJECT_BINARY_DIR}/hosts/llama.cpp-1.0/bin/libggml-base.so)
function(decoders_test name class condition)
  add_test(NAME Decoders.${name}
           COMMAND sh -c "${condition} && \"$0\" -c 'import gguf' || exit 77; exec \"$0\" \"$@\""
                   ${PROJECT_BINARY_DIR}/venv/bin/python ${CMAKE_CURRENT_SOURCE_DIR}/decoders_test.py
                   $<TARGET_FILE:decode_filter> ${ggml_base} ${class})
  set_tests_properties(Decoders.${name} PROPERTIES SKIP_RETURN_CODE 77)
endfunction()
decoders_test(MatchTheGgufPackageBitForBit Package true)
decoders_test(MatchGgmlBitForBit Ggml [[test -f "$3"]])
