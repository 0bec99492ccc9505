# The target kiln_cuda_headers. Only headers are needed: every CUDA library is loaded at run time.
# find_package(CUDAToolkit) is no use here, as it passes over a folder that has no nvcc.
set(KILN_CUDA_ROOT "" CACHE PATH "A folder with the headers of CUDA 12 or later")

file(GLOB installed_toolkits /usr/local/cuda-*)
list(SORT installed_toolkits COMPARE NATURAL ORDER DESCENDING)

add_library(kiln_cuda_headers INTERFACE)
foreach(header cuda.h nvrtc.h)
  unset(folder_of_header)
  find_path(folder_of_header ${header} NO_CACHE
            HINTS ${KILN_CUDA_ROOT} ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda ${installed_toolkits} /opt/cuda
                  ENV CONDA_PREFIX
            PATH_SUFFIXES include targets/${CMAKE_SYSTEM_PROCESSOR}-linux/include targets/sbsa-linux/include
                          nvidia/cuda_runtime/include nvidia/cuda_nvrtc/include)  # pip's, as it builds the wheel
  if(NOT folder_of_header)
    message(FATAL_ERROR "${header} was not found. Run ./run, which fetches the headers, or set KILN_CUDA_ROOT.")
  endif()
  target_include_directories(kiln_cuda_headers SYSTEM INTERFACE ${folder_of_header})
endforeach()
