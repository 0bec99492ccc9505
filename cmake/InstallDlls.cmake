# Run at install time. Copies the DLLs that the program takes from the bin of `prefix`. Where that is the Library folder of a
# conda environment, it also copies the licence texts of the packages that own them.
function(kiln_copy_dlls program prefix dll_dir license_dir)
  set(CMAKE_GET_RUNTIME_DEPENDENCIES_PLATFORM windows+pe)
  file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${program} DIRECTORIES ${prefix}/bin
       RESOLVED_DEPENDENCIES_VAR dlls UNRESOLVED_DEPENDENCIES_VAR of_the_system
       PRE_EXCLUDE_REGEXES ^api-ms- ^ext-ms- POST_EXCLUDE_REGEXES [Ss]ystem32)
  file(INSTALL ${dlls} DESTINATION ${dll_dir})

  file(GLOB records ${prefix}/../conda-meta/*.json)
  foreach(record ${records})
    file(READ ${record} package)
    string(JSON files GET "${package}" files)
    foreach(dll ${dlls})
      cmake_path(GET dll FILENAME name)
      string(FIND "${files}" "\"Library/bin/${name}\"" place)
      if(place EQUAL -1)
        continue()
      endif()
      string(JSON unpacked GET "${package}" extracted_package_dir)  # the texts stay in conda's cache
      if(NOT IS_DIRECTORY ${unpacked}/info/licenses)
        message(FATAL_ERROR "The licence of ${name} is not in ${unpacked}; remove the environment of ${prefix} and fetch it again")
      endif()
      cmake_path(GET record STEM LAST_ONLY release)
      file(INSTALL ${unpacked}/info/licenses/ DESTINATION ${license_dir}/${release})
      break()
    endforeach()
  endforeach()
  set(CMAKE_INSTALL_MANIFEST_FILES ${CMAKE_INSTALL_MANIFEST_FILES} PARENT_SCOPE)
endfunction()
