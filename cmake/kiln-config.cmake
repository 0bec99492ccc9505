# What find_package(kiln) reads.
include(${CMAKE_CURRENT_LIST_DIR}/kiln-targets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/KilnKernels.cmake)
