find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(kiln_cli ${sources})
set_target_properties(kiln_cli PROPERTIES OUTPUT_NAME kiln EXPORT_NAME program
                                          ARCHIVE_OUTPUT_NAME kiln_program PDB_NAME kiln_program)  # the library is kiln too
add_executable(kiln::program ALIAS kiln_cli)
target_link_libraries(kiln_cli PRIVATE kiln_static kiln_measure kiln_gguf kiln_bundle CLI11::CLI11
                                       nlohmann_json::nlohmann_json)
target_compile_options(kiln_cli PRIVATE ${KILN_COLD_CODE})
target_precompile_headers(kiln_cli PRIVATE ${KILN_STANDARD_HEADERS})

# Only these see CLI11 and nlohmann-json, which take long to optimise and run once.
set_source_files_properties(arguments.cpp json.cpp ollama_store.cpp profile_file.cpp PROPERTIES COMPILE_OPTIONS $<IF:$<BOOL:${MSVC}>,/Od,-O0>
                                                                               SKIP_PRECOMPILE_HEADERS ON)
