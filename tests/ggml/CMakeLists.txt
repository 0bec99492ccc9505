kiln_test(ggml USES kiln_ggml)
kiln_fake(gpu libcuda.so.1 13000 ../fake_driver/driver.cpp ../fake_driver/image.cpp fake_gpu/streams.cpp)

# ./test installs llama.cpp where it finds a conda. Without it, these are skipped.
set(ggml_base ${PROJECT_BINARY_DIR}/llama.cpp/lib/libggml-base.so)
if(EXISTS ${ggml_base})
  add_executable(linked_ggml linked/main.cpp)
  target_link_libraries(linked_ggml PRIVATE kiln::ggml ${ggml_base})
endif()
foreach(case Loading Graphs Logits)
  add_test(NAME LlamaCpp.${case}
           COMMAND sh -c [[test -d "$0/llama.cpp" || exit 77; exec "$0/venv/bin/python" "$1" "$0" "$2"]]
                   ${PROJECT_BINARY_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/llama_cpp_test.py ${case})
  set_tests_properties(LlamaCpp.${case} PROPERTIES SKIP_RETURN_CODE 77)
endforeach()
