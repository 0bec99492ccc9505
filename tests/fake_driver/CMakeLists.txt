# Stand-ins for NVIDIA's libraries, each in a folder of its own below ${fakes} and under the real file's name.
set(fakes ${PROJECT_BINARY_DIR}/fakes)
add_library(kiln_fakes INTERFACE)
target_compile_definitions(kiln_fakes INTERFACE KILN_FAKES_DIR="${fakes}")

function(kiln_fake folder file version)
  add_library(fake_${folder} MODULE ${ARGN})
  target_include_directories(fake_${folder} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_compile_definitions(fake_${folder} PRIVATE FAKE_VERSION=${version})
  target_link_libraries(fake_${folder} PRIVATE kiln_cuda_headers)
  set_target_properties(fake_${folder} PROPERTIES PREFIX "" OUTPUT_NAME ${file} SUFFIX ""
                                                  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fakes/${folder})
  add_dependencies(kiln_fakes fake_${folder})
endfunction()

kiln_fake(driver libcuda.so.1 13000 driver.cpp image.cpp streams.cpp)
kiln_fake(driver470 libcuda.so.1 11040 driver.cpp image.cpp streams.cpp)
kiln_fake(nvrtc_old libnvrtc.so.11.2 11050 old_nvrtc.cpp)
kiln_fake(nvrtc_broken libnvrtc.so.11.2 11080 old_nvrtc.cpp)
kiln_fake(cublas11 libcublas.so.11 11080 cublas.cpp)
kiln_fake(cublas12 libcublas.so.12 12040 cublas.cpp)
kiln_fake(cublas13 libcublas.so.13 13000 cublas.cpp)
kiln_fake(cublas12_mixed libcublas.so.12.9.1 12090 cublas.cpp cublas_lt.cpp)
kiln_fake(cublas12_newer libcublas.so.12.8.4 12080 cublas.cpp)
