kiln_test(ggml USES kiln_ggml)
target_compile_definitions(ggml_tests PRIVATE KILN_HOSTS_DIR="${PROJECT_BINARY_DIR}/hosts")
kiln_fake(ggml_cuda libggml-cuda.so 0 fake_gpu/ggml_cuda.cpp)
target_link_libraries(fake_ggml_cuda PRIVATE kiln_ggml_abi)

# ./test links the llama.cpps that are installed into build/hosts. The tests of one that is missing are skipped.
set(ggml_base ${PROJECT_BINARY_DIR}/hosts/llama.cpp-b9222/lib/libggml-base.so)
if(EXISTS ${ggml_base})
  add_executable(linked_ggml linked/main.cpp)
  target_link_libraries(linked_ggml PRIVATE kiln::ggml ${ggml_base})
endif()

function(llama_cpp_tests version file)
  foreach(case ${ARGN})
    add_test(NAME LlamaCpp.${version}.${case}
             COMMAND sh -c [[test -d "$KILN_TEST_HOST/bin" || exit 77; exec "$KILN_TEST_BUILD/venv/bin/python" "$0" "$1"]]
                     ${CMAKE_CURRENT_SOURCE_DIR}/${file} ${case})
    set(variables KILN_TEST_BUILD=${PROJECT_BINARY_DIR} KILN_TEST_HOST=${PROJECT_BINARY_DIR}/hosts/llama.cpp-${version})
    set_tests_properties(LlamaCpp.${version}.${case} PROPERTIES SKIP_RETURN_CODE 77 ENVIRONMENT "${variables}")
  endforeach()
endfunction()

foreach(version b9222 1.0)
  llama_cpp_tests(${version} loading_test.py Loading Messages Faults)
  llama_cpp_tests(${version} models_test.py Graphs CpuRung Logits)
endforeach()
llama_cpp_tests(b9222 loading_test.py Linking Trials)
llama_cpp_tests(1.0 models_test.py Judge Rpc RpcLogits TensorSplit ExpertsCache)
llama_cpp_tests(1.0 timing_test.py Timing)
llama_cpp_tests(1.0 ollama_test.py Discovery)
set_tests_properties(LlamaCpp.b9222.Graphs LlamaCpp.1.0.Graphs LlamaCpp.1.0.Judge PROPERTIES LABELS slow)
