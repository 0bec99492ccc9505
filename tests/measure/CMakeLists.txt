kiln_test(measure USES kiln_static)
