kiln_module(measure USES kiln_static kiln_jit kiln_cuda)
