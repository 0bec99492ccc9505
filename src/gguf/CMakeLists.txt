kiln_module(gguf USES kiln_platform)
