kiln_module(ops USES kiln_jit)
