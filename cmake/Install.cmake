# What `cmake --install` and CPack lay out. Nothing in it names its own place, so the tree can be moved.
set(KILN_PACKAGE_NVRTC "" CACHE STRING "Folders of libraries whose NVRTCs are installed too, as a list")
set(KILN_PACKAGE_CACHE "" CACHE PATH "A filled cache that is installed too")

# Windows has no libarchive of its own, so the program's DLLs go beside it.
function(kiln_install_dlls folder licenses)
  cmake_path(GET KILN_ARCHIVE_LIBRARY PARENT_PATH libraries)
  install(CODE "
    include([[${CMAKE_CURRENT_FUNCTION_LIST_DIR}/InstallDlls.cmake]])
    kiln_copy_dlls([[$<TARGET_FILE:kiln_cli>]] [[${libraries}/..]]
                   \"\${CMAKE_INSTALL_PREFIX}/${folder}\" \"\${CMAKE_INSTALL_PREFIX}/${licenses}\")" ${ARGN})
endfunction()

# The notices of the Debian packages whose code is inside the binaries. Other systems keep theirs elsewhere.
function(kiln_install_notices licenses)
  set(packages nlohmann-json3-dev libxxhash-dev)
  if(KILN_BUILD_PROGRAM)
    list(APPEND packages libcli11-dev)
  endif()
  if(MINGW)
    list(APPEND packages mingw-w64-common)
  elseif(KILN_BUILD_PROGRAM)
    list(APPEND packages libarchive-dev libzstd-dev)
  endif()
  foreach(package ${packages})
    install(FILES /usr/share/doc/${package}/copyright DESTINATION ${licenses}/${package} OPTIONAL ${ARGN})
  endforeach()
endfunction()

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/kiln)
install(TARGETS kiln kiln_c EXPORT kiln INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT kiln NAMESPACE kiln:: FILE kiln-targets.cmake DESTINATION ${package_dir})
install(FILES cmake/kiln-config.cmake cmake/KilnKernels.cmake DESTINATION ${package_dir})
install(DIRECTORY include/kiln TYPE INCLUDE PATTERN ggml.h EXCLUDE)
if(PROJECT_IS_TOP_LEVEL)
  install(TARGETS kiln_ggml_plugin LIBRARY DESTINATION $<IF:$<BOOL:${WIN32}>,${CMAKE_INSTALL_BINDIR},${CMAKE_INSTALL_LIBDIR}>)
endif()
install(FILES README.md LICENSE TYPE DOC)
kiln_install_notices(${CMAKE_INSTALL_DOCDIR}/licenses)
install(DIRECTORY docs examples TYPE DOC USE_SOURCE_PERMISSIONS)
if(KILN_BUILD_PROGRAM)
  install(TARGETS kiln_cli EXPORT kiln)
  if(WIN32)
    kiln_install_dlls(${CMAKE_INSTALL_BINDIR} ${CMAKE_INSTALL_DOCDIR}/licenses)
  endif()
  if(PROJECT_IS_TOP_LEVEL)
    include(cmake/Wheel.cmake)
  endif()
endif()

include(CMakePackageConfigHelpers)
write_basic_package_version_file(kiln-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/kiln-config-version.cmake DESTINATION ${package_dir})

file(RELATIVE_PATH include_from_lib ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
file(CONFIGURE OUTPUT kiln.pc @ONLY CONTENT [[
libdir=${pcfiledir}/..
includedir=${libdir}/@include_from_lib@

Name: kiln
Description: @PROJECT_DESCRIPTION@
Version: @PROJECT_VERSION@
Cflags: -I${includedir}
Libs: -L${libdir} -lkiln
]])
install(FILES ${PROJECT_BINARY_DIR}/kiln.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

# The library and the program look for these two in lib/ beside their own folders.
if((KILN_PACKAGE_NVRTC OR KILN_PACKAGE_CACHE) AND CMAKE_INSTALL_LIBDIR MATCHES /)
  message(FATAL_ERROR "kiln would not find NVRTC or a cache from ${CMAKE_INSTALL_LIBDIR}; set CMAKE_INSTALL_LIBDIR=lib")
endif()
foreach(folder IN LISTS KILN_PACKAGE_NVRTC)
  file(GLOB compiler ${folder}/libnvrtc.so.* ${folder}/nvrtc64_*_0.dll)
  file(GLOB builtins ${folder}/libnvrtc-builtins.so.* ${folder}/nvrtc-builtins64_*.dll)
  if(NOT compiler OR NOT builtins)
    message(FATAL_ERROR "KILN_PACKAGE_NVRTC names ${folder}, which lacks the library nvrtc or nvrtc-builtins")
  endif()
  install(FILES ${compiler} ${builtins} DESTINATION lib/kiln-nvrtc)
endforeach()
if(KILN_PACKAGE_CACHE)
  install(DIRECTORY ${KILN_PACKAGE_CACHE}/v1/entries DESTINATION lib/kiln-cache/v1)
endif()

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ DEB)
  set(CPACK_PACKAGE_FILE_NAME kiln-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
  if(WIN32)
    set(CPACK_GENERATOR ZIP)
    set(CPACK_PACKAGE_FILE_NAME kiln-${PROJECT_VERSION}-windows-x86_64)
  endif()
  set(CPACK_PACKAGE_CONTACT "The kiln authors")
  set(CPACK_PACKAGE_DESCRIPTION "A runtime that compiles and caches CUDA kernels, and the kernels of LLM inference.")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION libs)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
  if(NOT CPACK_DEBIAN_PACKAGE_DEPENDS)
    set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  endif()
  include(CPack)
endif()
