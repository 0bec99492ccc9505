find_package(Threads REQUIRED)
kiln_module(platform USES Threads::Threads ${CMAKE_DL_LIBS})

# glibc before 2.34 has it in a library of its own.
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(getaddrinfo_a netdb.h KILN_LIBC_HAS_GETADDRINFO_A)
if(NOT KILN_LIBC_HAS_GETADDRINFO_A)
  target_link_libraries(kiln_platform PUBLIC anl)
endif()
