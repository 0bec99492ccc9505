kiln_test(gguf USES kiln_gguf)
