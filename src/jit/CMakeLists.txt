include(${PROJECT_SOURCE_DIR}/cmake/Embed.cmake)
find_package(nlohmann_json 3 REQUIRED)

kiln_module(jit USES kiln_cache kiln_cuda kiln_target)
target_compile_options(kiln_jit PRIVATE ${KILN_COLD_CODE})
target_link_libraries(kiln_jit PRIVATE nlohmann_json::nlohmann_json)
# Kernels and their planners share headers.
target_include_directories(kiln_jit PUBLIC ${PROJECT_SOURCE_DIR}/kernels-src)
kiln_embed(kiln_jit ${PROJECT_SOURCE_DIR}/kernels-src)
