kiln_test(cache USES kiln_bundle POSIX bad_days_test.cpp concurrency_test.cpp config_test.cpp remote_test.cpp)
target_compile_definitions(cache_tests PRIVATE KILN_CACHE_SAMPLES="${CMAKE_CURRENT_SOURCE_DIR}/samples")
