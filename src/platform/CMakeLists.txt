find_package(Threads REQUIRED)
kiln_module(platform USES Threads::Threads ${CMAKE_DL_LIBS})
