if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_OPTIMIZE_DEPENDENCIES ON)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY $<1:${PROJECT_BINARY_DIR}>)  # as an expression, it gets no folder for each configuration
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY $<1:${PROJECT_BINARY_DIR}>)

if(MSVC)
  add_compile_options(/utf-8 /permissive- /bigobj /Zc:preprocessor /W2 $<$<BOOL:${KILN_WARNINGS_AS_ERRORS}>:/WX>)
  add_compile_definitions(_CRT_SECURE_NO_WARNINGS NOMINMAX)
else()
  add_compile_options(-Wall -Wextra -Wpedantic -Wshadow $<$<BOOL:${KILN_WARNINGS_AS_ERRORS}>:-Werror>)
endif()
if(CMAKE_CROSSCOMPILING)  # packages of headers alone name this folder, whose other headers are for the wrong system
  list(APPEND CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES /usr/include)
endif()
if(WIN32)
  add_compile_definitions(KILN_BUILDING)
  set(CMAKE_SHARED_LIBRARY_PREFIX "")
  set(CMAKE_SHARED_MODULE_PREFIX "")
endif()
if(MINGW)
  add_link_options(-static)  # no host has MinGW's runtime
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION MATCHES "^12[.]")
  add_compile_options(-Wno-restrict)  # false alarms inside std::string: GCC bug 105329
endif()

# The host only plans and launches, so -O3 would buy nothing but a longer build.
string(REPLACE -O3 -O2 CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
if(NOT MSVC AND NOT CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)  # where GCC 14 would refuse the precompiled headers
  set(KILN_COLD_CODE $<$<CONFIG:Release>:-O1>)
endif()

# Parsing these is most of the time that a small file takes. Debug builds go without, which suits ccache and clangd.
set(KILN_STANDARD_HEADERS <algorithm> <array> <atomic> <charconv> <chrono> <cmath> <filesystem> <functional> <map>
                          <memory> <mutex> <optional> <set> <span> <string> <thread> <variant> <vector>)
if(CMAKE_BUILD_TYPE STREQUAL Debug)
  set(CMAKE_DISABLE_PRECOMPILE_HEADERS ON)
endif()

# Hides all that the version script does not list, and keeps the library in memory once it is loaded, since its threads
# may outlast its caller. On Windows, KILN_API and platform::keep_loaded() do the same.
function(kiln_exports target script)
  if(NOT WIN32)
    target_link_options(${target} PRIVATE LINKER:--version-script=${script} LINKER:--no-undefined LINKER:-z,nodelete)
    set_target_properties(${target} PROPERTIES LINK_DEPENDS ${script})
  endif()
endfunction()

# kiln_module(NAME [USES target...]) makes the static library kiln_NAME of this folder's sources.
function(kiln_module name)
  cmake_parse_arguments(PARSE_ARGV 1 module "" "" USES)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_library(kiln_${name} STATIC ${sources})
  target_include_directories(kiln_${name} PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src
                                                 ${PROJECT_SOURCE_DIR})
  target_link_libraries(kiln_${name} PUBLIC ${module_USES})
  if(name STREQUAL platform)
    target_precompile_headers(kiln_platform PRIVATE ${KILN_STANDARD_HEADERS})
  else()
    target_precompile_headers(kiln_${name} REUSE_FROM kiln_platform)
  endif()
endfunction()

# kiln_test(NAME [USES target...] [POSIX file...] [SLOW pattern]) makes the GoogleTest program NAME_tests of this folder's sources.
# Those that need POSIX are left out on Windows. So are the tests of that pattern, which only compile kernels.
function(kiln_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" SLOW "USES;POSIX")
  file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
  if(WIN32 AND test_POSIX)
    list(REMOVE_ITEM sources ${test_POSIX})
  endif()
  add_executable(${name}_tests ${sources})
  target_include_directories(${name}_tests PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_compile_definitions(${name}_tests PRIVATE KILN_TOOLKITS_DIR="${PROJECT_BINARY_DIR}/toolkits")
  target_compile_options(${name}_tests PRIVATE ${KILN_COLD_CODE})
  target_link_libraries(${name}_tests PRIVATE ${test_USES} GTest::gmock GTest::gtest_main)
  set_target_properties(${name}_tests PROPERTIES POSITION_INDEPENDENT_CODE OFF)  # as its precompiled headers are
  target_precompile_headers(${name}_tests REUSE_FROM kiln_test_headers)
  if(WIN32)  # where a process is slow to start
    add_test(NAME ${name} COMMAND ${name}_tests --gtest_brief=1 --gtest_filter=-${test_SLOW})
  else()
    gtest_discover_tests(${name}_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)
  endif()
endfunction()

# kiln_programs(PREFIX [USES target...]) makes the program PREFIX_NAME of each NAME.cpp or NAME.c in this folder, and
# the target PREFIX_programs for them all. The default build leaves them out.
function(kiln_programs prefix)
  cmake_parse_arguments(PARSE_ARGV 1 program "" "" USES)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp *.c)
  add_custom_target(${prefix}_programs)
  foreach(source ${sources})
    cmake_path(GET source STEM name)
    add_executable(${prefix}_${name} EXCLUDE_FROM_ALL ${source})
    target_link_libraries(${prefix}_${name} PRIVATE ${program_USES})
    add_dependencies(${prefix}_programs ${prefix}_${name})
  endforeach()
endfunction()
