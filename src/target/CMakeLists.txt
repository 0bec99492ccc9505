kiln_module(target USES kiln_platform)
