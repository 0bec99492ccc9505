cmake_minimum_required(VERSION 3.22)
project(kiln VERSION 0.1.0 DESCRIPTION "CUDA kernels, compiled at first use for the GPU at hand" LANGUAGES CXX)

include(CMakeDependentOption)
option(KILN_BUILD_PROGRAM "Build the kiln program" ${PROJECT_IS_TOP_LEVEL})
string(COMPARE EQUAL "${SKBUILD}" "" is_no_wheel)
cmake_dependent_option(KILN_BUILD_TESTS "Build the tests" ${is_no_wheel} "PROJECT_IS_TOP_LEVEL;KILN_BUILD_PROGRAM" OFF)
option(KILN_INSTALL "Add kiln's files to what is installed" ${PROJECT_IS_TOP_LEVEL})
option(KILN_WARNINGS_AS_ERRORS "Stop at a compiler warning" OFF)

include(GNUInstallDirs)
include(cmake/Modules.cmake)
include(cmake/KilnKernels.cmake)

# In the order of their dependencies: a folder may use only those before it.
set(folders src/platform cache src/cuda src/target src/jit src/formats src/ops src/measure src/trial src/api
            src/graph src/ggml_abi src/ggml)
if(KILN_BUILD_PROGRAM)
  list(APPEND folders cache/bundle src/gguf src/cli bench examples)
endif()
foreach(folder ${folders})
  add_subdirectory(${folder})
endforeach()

if(KILN_INSTALL)
  include(cmake/Install.cmake)
endif()

if(KILN_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
