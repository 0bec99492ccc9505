kiln_module(formats USES kiln_jit)
target_compile_options(kiln_formats PRIVATE ${KILN_COLD_CODE})
