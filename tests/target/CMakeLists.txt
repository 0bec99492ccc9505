kiln_test(target USES kiln_target kiln_cuda SLOW */*)
target_compile_definitions(target_tests PRIVATE KILN_DOCS_DIR="${PROJECT_SOURCE_DIR}/docs")
