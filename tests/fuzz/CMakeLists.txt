# Only scripts/fuzz.sh builds it, with Clang.
add_executable(fuzz_parsers EXCLUDE_FROM_ALL parsers.cpp)
target_include_directories(fuzz_parsers PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(fuzz_parsers PRIVATE kiln_jit kiln_gguf -fsanitize=fuzzer)
