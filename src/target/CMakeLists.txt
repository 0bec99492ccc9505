kiln_module(target)
