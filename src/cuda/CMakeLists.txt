include(${PROJECT_SOURCE_DIR}/cmake/CudaHeaders.cmake)
kiln_module(cuda USES kiln_platform kiln_cuda_headers)
