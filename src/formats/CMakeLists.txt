kiln_module(formats USES kiln_jit)
target_compile_options(kiln_formats PRIVATE ${KILN_COLD_CODE})

# formats/descriptions.hpp includes the file that describes each row of formats.def.
set(rows_file ${PROJECT_SOURCE_DIR}/include/kiln/formats.def)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${rows_file})
file(STRINGS ${rows_file} includes REGEX "^KILN_FORMAT")
list(TRANSFORM includes REPLACE "^KILN_FORMAT\\(([a-z0-9_]+),.*" "#include \"quant/\\1.cuh\"\n")
list(TRANSFORM includes REPLACE "/b?f(16|32|8_e4m3)[.]" "/floats.")
list(JOIN includes "" includes)
file(CONFIGURE OUTPUT generated/formats/descriptions.hpp CONTENT "${includes}")
target_include_directories(kiln_formats PUBLIC ${CMAKE_CURRENT_BINARY_DIR}/generated)
