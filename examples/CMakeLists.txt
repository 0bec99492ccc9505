kiln_programs(example USES kiln)
