kiln_programs(bench USES kiln_measure kiln_static)
