kiln_module(measure USES kiln_ops)
target_compile_options(kiln_measure PRIVATE ${KILN_COLD_CODE})
