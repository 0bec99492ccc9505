# A project of your own: on an installed kiln, or with -DKILN_GIT_URL=... on one that it fetches and builds.
cmake_minimum_required(VERSION 3.22)
project(mine LANGUAGES CXX)

if(KILN_GIT_URL)
  set(KILN_GIT_TAG main CACHE STRING "A branch, tag or commit of kiln")
  include(FetchContent)
  FetchContent_Declare(kiln GIT_REPOSITORY ${KILN_GIT_URL} GIT_TAG ${KILN_GIT_TAG})
  FetchContent_MakeAvailable(kiln)
else()
  find_package(kiln 0.1 REQUIRED)
endif()

add_executable(own_kernel ../own_kernel.cpp)
target_link_libraries(own_kernel PRIVATE kiln::kiln)
