find_path(KILN_XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

kiln_module(cache USES kiln_platform)
target_include_directories(kiln_cache SYSTEM PRIVATE ${KILN_XXHASH_INCLUDE_DIR})
