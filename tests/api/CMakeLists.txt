kiln_test(api USES kiln_measure kiln_static)
