find_package(nlohmann_json REQUIRED)

kiln_test(cli USES kiln_static kiln_fakes nlohmann_json::nlohmann_json)
target_compile_definitions(cli_tests PRIVATE KILN_PROGRAM="$<TARGET_FILE:kiln_cli>")
add_dependencies(cli_tests kiln_cli kiln_ggml_plugin)
