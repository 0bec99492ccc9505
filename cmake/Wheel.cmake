# The component "wheel": the binaries of the Python package, which finds them there. pyproject.toml adds the rest.
add_custom_target(kiln_wheel DEPENDS kiln kiln_cli kiln_ggml_plugin)  # to Ninja, "kiln" is the program's file
set(in_wheel COMPONENT wheel EXCLUDE_FROM_ALL)
kiln_install_notices(kiln/licenses ${in_wheel})
if(NOT WIN32)
  install(TARGETS kiln_cli kiln_ggml_plugin RUNTIME DESTINATION kiln/bin ${in_wheel} LIBRARY DESTINATION kiln/lib ${in_wheel})
  install(PROGRAMS $<TARGET_FILE:kiln> DESTINATION kiln/lib RENAME libkiln.so ${in_wheel})  # a wheel holds no links
  install(CODE "if(CMAKE_INSTALL_DO_STRIP)
                  execute_process(COMMAND [[${CMAKE_STRIP}]] \"\${CMAKE_INSTALL_PREFIX}/kiln/lib/libkiln.so\")
                endif()" ${in_wheel})
  return()
endif()

install(PROGRAMS $<TARGET_FILE:kiln> $<TARGET_FILE:kiln_cli> $<TARGET_FILE:kiln_ggml_plugin> DESTINATION kiln/bin
        ${in_wheel})
kiln_install_dlls(kiln/bin kiln/licenses ${in_wheel})
