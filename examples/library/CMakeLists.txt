# A library that holds its kernels' sources and, for some GPUs, their code. It is C++17, and uses kiln's C interface.
cmake_minimum_required(VERSION 3.22)
project(polynomial LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 17)
if(NOT TARGET kiln::c)
  find_package(kiln 0.1 REQUIRED)
endif()

add_executable(polynomial main.cpp)
target_link_libraries(polynomial PRIVATE kiln::c)
kiln_embed_sources(polynomial NAME polynomial_sources FOLDERS kernels)
kiln_warm_kernels(polynomial GPUS 80 PTX 80 FOLDERS kernels EMBED polynomial_cache DESTINATION bin
                  KERNEL polynomial/evaluate.cu --entry "evaluate<float>" --entry "evaluate<double>" -DDEGREE=3)
