kiln_module(trial USES kiln_measure)
target_compile_options(kiln_trial PRIVATE ${KILN_COLD_CODE})
