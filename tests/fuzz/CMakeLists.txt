# Only scripts/fuzz.sh builds it, with Clang.
add_executable(fuzz_parsers EXCLUDE_FROM_ALL parsers.cpp ../../src/cli/ollama_store.cpp ../../src/cli/owned_folder.cpp)
target_include_directories(fuzz_parsers PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(fuzz_parsers PRIVATE kiln_jit kiln_gguf -fsanitize=fuzzer)
