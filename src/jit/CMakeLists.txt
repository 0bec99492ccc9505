include(${PROJECT_SOURCE_DIR}/cmake/Embed.cmake)
find_package(nlohmann_json 3 REQUIRED)

kiln_module(jit USES kiln_cache kiln_cuda kiln_target)
file(GLOB source_files CONFIGURE_DEPENDS source/*.cpp)
target_sources(kiln_jit PRIVATE ${source_files})
# Each hit scans all of a library's headers.
set_source_files_properties(source/includes.cpp PROPERTIES COMPILE_OPTIONS $<$<AND:$<CONFIG:Release>,$<NOT:$<BOOL:${MSVC}>>>:-O3>
                                                           SKIP_PRECOMPILE_HEADERS ON)
target_compile_options(kiln_jit PRIVATE ${KILN_COLD_CODE})
target_link_libraries(kiln_jit PRIVATE nlohmann_json::nlohmann_json)
# Kernels and their planners share headers.
target_include_directories(kiln_jit PUBLIC ${PROJECT_SOURCE_DIR}/kernels-src)
kiln_embed(kiln_jit ${PROJECT_SOURCE_DIR}/kernels-src)
