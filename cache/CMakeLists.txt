# Static where there is a choice, so that the library needs only the C and C++ runtimes.
find_path(KILN_XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
find_path(KILN_HIREDIS_INCLUDE_DIR hiredis/hiredis.h REQUIRED)
find_library(KILN_HIREDIS_LIBRARY NAMES libhiredis.a hiredis REQUIRED)

kiln_module(cache USES kiln_platform ${KILN_HIREDIS_LIBRARY})
target_include_directories(kiln_cache SYSTEM PRIVATE ${KILN_XXHASH_INCLUDE_DIR} ${KILN_HIREDIS_INCLUDE_DIR})
# A host with a hiredis of its own must not meet this one.
target_link_options(kiln_cache INTERFACE LINKER:--exclude-libs,libhiredis.a)
