kiln_module(ops USES kiln_jit)
target_compile_options(kiln_ops PRIVATE ${KILN_COLD_CODE})
