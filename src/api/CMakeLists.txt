kiln_module(api USES kiln_trial)
target_compile_options(kiln_api PRIVATE ${KILN_COLD_CODE})
set_source_files_properties(c_runtime.cpp PROPERTIES COMPILE_DEFINITIONS KILN_VERSION="${PROJECT_VERSION}")

# The same code as the shared library, with its internals in reach: for the program, the tests and the benchmarks.
add_library(kiln_static INTERFACE)
target_link_libraries(kiln_static INTERFACE kiln_api)

# Each module that defines a part of the API goes in whole, and the linker takes what they need of the others.
add_library(kiln SHARED exports.map)
add_library(kiln::kiln ALIAS kiln)
target_include_directories(kiln PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(kiln PUBLIC cxx_std_20)
set(whole kiln_api kiln_ops kiln_formats kiln_jit kiln_target)
if(MSVC)
  target_link_libraries(kiln PRIVATE ${whole})
  list(TRANSFORM whole REPLACE ".+" "/WHOLEARCHIVE:$<TARGET_FILE:\\0>")
  target_link_options(kiln PRIVATE ${whole})
else()
  target_link_libraries(kiln PRIVATE -Wl,--whole-archive ${whole} -Wl,--no-whole-archive)
endif()
kiln_exports(kiln ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(kiln PROPERTIES LINKER_LANGUAGE CXX VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})

# The same library for the C interface alone, which asks for no C++20.
add_library(kiln_c INTERFACE)
add_library(kiln::c ALIAS kiln_c)
set_target_properties(kiln_c PROPERTIES EXPORT_NAME c)
target_include_directories(kiln_c INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(kiln_c INTERFACE $<LINK_ONLY:kiln>)
