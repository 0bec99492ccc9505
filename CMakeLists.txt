cmake_minimum_required(VERSION 3.22)
project(kiln VERSION 0.1.0 DESCRIPTION "CUDA kernels, compiled at first use for the GPU at hand" LANGUAGES CXX)

option(KILN_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(KILN_WARNINGS_AS_ERRORS "Stop at a compiler warning" OFF)

include(cmake/Modules.cmake)

# In the order of their dependencies: a folder may use only those before it.
foreach(folder src/platform cache src/cuda src/target src/jit src/ops src/gguf src/api src/measure src/cli)
  add_subdirectory(${folder})
endforeach()

if(PROJECT_IS_TOP_LEVEL)
  add_subdirectory(bench)
  add_subdirectory(examples)
endif()

if(KILN_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
