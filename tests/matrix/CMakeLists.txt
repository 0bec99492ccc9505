add_library(kiln_matrix STATIC program/assemble.cpp program/cells.cpp program/spills.cpp)
target_include_directories(kiln_matrix PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_compile_definitions(kiln_matrix PRIVATE KILN_TOOLKITS_DIR="${PROJECT_BINARY_DIR}/toolkits")
target_link_libraries(kiln_matrix PUBLIC kiln_static)

add_executable(compile_matrix program/main.cpp)
target_compile_definitions(compile_matrix PRIVATE KILN_SPILLS_FILE="${CMAKE_CURRENT_SOURCE_DIR}/spills.tsv")
target_link_libraries(compile_matrix PRIVATE kiln_matrix)

kiln_test(matrix USES kiln_matrix)

# It takes every core. Without the compilers, which ./test installs, it is skipped.
add_test(NAME CompileMatrix.EachFamilyAndFormatAssemblesWithinItsRegisters
         COMMAND compile_matrix quick --table ${PROJECT_BINARY_DIR}/compile_matrix.tsv)
set_tests_properties(CompileMatrix.EachFamilyAndFormatAssemblesWithinItsRegisters
                     PROPERTIES SKIP_RETURN_CODE 3 RUN_SERIAL ON TIMEOUT 7200 LABELS slow)
