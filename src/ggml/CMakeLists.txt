kiln_module(ggml USES kiln_api kiln_graph kiln_ggml_abi)
target_compile_options(kiln_ggml PRIVATE ${KILN_COLD_CODE})

# llama.cpp looks for this name. It unloads a backend after asking for its score, which would end kiln's threads.
add_library(kiln_ggml_plugin MODULE entry/loaded.cpp)
target_link_libraries(kiln_ggml_plugin PRIVATE kiln_ggml)
kiln_exports(kiln_ggml_plugin ${CMAKE_CURRENT_SOURCE_DIR}/entry/exports.map)
set_target_properties(kiln_ggml_plugin PROPERTIES OUTPUT_NAME ggml-cuda-kiln)

# Another project builds these only if it uses them.
if(NOT PROJECT_IS_TOP_LEVEL)
  set_target_properties(kiln_ggml kiln_ggml_plugin PROPERTIES EXCLUDE_FROM_ALL ON)
endif()

add_library(kiln_ggml_static STATIC EXCLUDE_FROM_ALL entry/linked.cpp)
add_library(kiln::ggml ALIAS kiln_ggml_static)
target_include_directories(kiln_ggml_static PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(kiln_ggml_static PRIVATE kiln_ggml)
