find_package(nlohmann_json REQUIRED)

kiln_test(deployment USES kiln_platform nlohmann_json::nlohmann_json)
target_compile_definitions(
  deployment_tests PRIVATE KILN_PROGRAM="$<TARGET_FILE:kiln_cli>" KILN_FIRST_RUN="$<TARGET_FILE:example_first_run>"
                           KILN_LIBRARY="$<TARGET_SONAME_FILE:kiln>" KILN_EXAMPLES="${PROJECT_SOURCE_DIR}/examples")
add_dependencies(deployment_tests kiln_cli example_first_run)
