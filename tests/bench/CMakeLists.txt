# ./test installs the gguf package. Without it, the test is skipped.
add_test(NAME RandomModel.WritesValidFilesOfTheRightShapeAndScale
         COMMAND sh -c [["$0" -c 'import gguf' || exit 77; exec "$0" "$@"]] ${PROJECT_BINARY_DIR}/venv/bin/python
                 ${CMAKE_CURRENT_SOURCE_DIR}/random_model_test.py)
set_tests_properties(RandomModel.WritesValidFilesOfTheRightShapeAndScale
                     PROPERTIES SKIP_RETURN_CODE 77 ENVIRONMENT PYTHONPATH=${PROJECT_SOURCE_DIR}/bench)
