find_path(KILN_ARCHIVE_INCLUDE_DIR archive.h REQUIRED)
if(WIN32)
  find_library(KILN_ARCHIVE_LIBRARY NAMES archive REQUIRED)
  kiln_module(bundle USES kiln_cache ${KILN_ARCHIVE_LIBRARY})
  target_include_directories(kiln_bundle SYSTEM PRIVATE ${KILN_ARCHIVE_INCLUDE_DIR})
  if(VCPKG_TARGET_TRIPLET MATCHES -static$)  # vcpkg's package knows what the static library needs
    find_package(LibArchive REQUIRED)
    target_link_libraries(kiln_bundle PUBLIC LibArchive::LibArchive)
  endif()
  return()
endif()
find_library(KILN_ARCHIVE_LIBRARY NAMES libarchive.a archive REQUIRED)
find_library(KILN_ZSTD_LIBRARY NAMES libzstd.a zstd REQUIRED)

# A static libarchive refers to a dozen libraries for formats that kiln does not use. Where it was built with a
# section for each function, as on Debian and Ubuntu, the linker can drop those references; elsewhere, link it shared.
set(drop_unused -Wl,--gc-sections -Wl,--exclude-libs,libarchive.a:libzstd.a)
include(CheckCXXSourceCompiles)
set(CMAKE_REQUIRED_INCLUDES ${KILN_ARCHIVE_INCLUDE_DIR})
set(CMAKE_REQUIRED_LINK_OPTIONS ${drop_unused})
set(CMAKE_REQUIRED_LIBRARIES ${KILN_ARCHIVE_LIBRARY} ${KILN_ZSTD_LIBRARY} Threads::Threads)
find_package(Threads REQUIRED)
check_cxx_source_compiles("
  #include <archive.h>
  int main() {
    archive* in = archive_read_new();
    archive* out = archive_write_new();
    return archive_read_support_format_tar(in) + archive_read_support_filter_zstd(in) + archive_read_open(in, 0, 0, 0, 0) +
           archive_write_set_format_ustar(out) + archive_write_add_filter_zstd(out);
  }" KILN_ARCHIVE_LINKS_ALONE)
if(KILN_ARCHIVE_LINKS_ALONE)
  kiln_module(bundle USES kiln_cache ${CMAKE_REQUIRED_LIBRARIES})
  target_link_options(kiln_bundle INTERFACE ${drop_unused})
else()
  find_library(KILN_ARCHIVE_SHARED_LIBRARY archive REQUIRED)
  message(STATUS "The kiln program will need ${KILN_ARCHIVE_SHARED_LIBRARY}: the static library cannot be linked alone")
  kiln_module(bundle USES kiln_cache ${KILN_ARCHIVE_SHARED_LIBRARY})
endif()
target_include_directories(kiln_bundle SYSTEM PRIVATE ${KILN_ARCHIVE_INCLUDE_DIR})
