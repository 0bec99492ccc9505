kiln_test(cuda USES kiln_static)
