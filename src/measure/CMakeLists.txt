kiln_module(measure USES kiln_static kiln_jit kiln_cuda)
target_compile_options(kiln_measure PRIVATE ${KILN_COLD_CODE})
