kiln_test(cache USES kiln_bundle)
target_compile_definitions(cache_tests PRIVATE KILN_CACHE_SAMPLES="${CMAKE_CURRENT_SOURCE_DIR}/samples")
