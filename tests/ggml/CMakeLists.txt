kiln_fake(gpu libcuda.so.1 13000 ../fake_driver/driver.cpp ../fake_driver/image.cpp fake_gpu/streams.cpp)
