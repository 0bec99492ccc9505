add_executable(jit_client client/main.cpp)
target_link_libraries(jit_client PRIVATE kiln)

kiln_test(jit USES kiln_graph kiln_static kiln_fakes
          POSIX gpus_test.cpp guest_test.cpp process_test.cpp warmer_test.cpp)
target_compile_definitions(jit_tests PRIVATE KILN_CLIENT="$<TARGET_FILE:jit_client>")
add_dependencies(jit_tests jit_client)
set_source_files_properties(standard_headers_test.cpp PROPERTIES COMPILE_DEFINITIONS _USE_MATH_DEFINES
                                                                 SKIP_PRECOMPILE_HEADERS ON)
