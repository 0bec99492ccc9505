/* For programs that link llama.cpp statically, with the CMake target kiln::ggml. */
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

struct ggml_backend_reg;

/* Pass it to ggml_backend_register() before loading a model. If kiln can serve no GPU, it logs why and returns null,
   which ggml_backend_register() ignores. */
struct ggml_backend_reg* kiln_ggml_backend(void);

#ifdef __cplusplus
}
#endif
