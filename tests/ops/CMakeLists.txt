kiln_test(ops USES kiln_static kiln_measure SLOW *WithoutLocalMemory*)
