kiln_test(trial USES kiln_static kiln_fakes)
