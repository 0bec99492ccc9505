// ggml_host GGML.dll GGML-BASE.dll BACKEND.dll: loads the backend, and runs a product and a norm on its first device.
#include <windows.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <vector>

namespace {

std::vector<HMODULE> modules;

template <class Result = void*, class... Arguments>
Result call(const char* name, Arguments... arguments) {
  for (const HMODULE module : modules) {
    if (const FARPROC function = GetProcAddress(module, name))
      return reinterpret_cast<Result (*)(Arguments...)>(reinterpret_cast<void (*)()>(function))(arguments...);
  }
  std::printf("ggml lacks %s\n", name);
  std::exit(1);
}

struct ContextOptions {
  std::size_t bytes;
  void* memory;
  bool allocates_nothing;
};

}  // namespace

int main(int count, char** words) {
  if (count != 4) return 2;
  for (const char* file : {words[1], words[2]})
    modules.push_back(LoadLibraryExA(file, nullptr, LOAD_WITH_ALTERED_SEARCH_PATH));
  void* registry = call("ggml_backend_load", words[3]);
  if (registry == nullptr) return 1;
  void* device = call("ggml_backend_reg_dev_get", registry, std::size_t{0});
  void* backend = call("ggml_backend_dev_init", device, static_cast<const char*>(nullptr));

  constexpr int f32 = 0, q8_0 = 8;
  constexpr std::int64_t columns = 256, rows = 64, tokens = 1;
  void* context = call("ggml_init", ContextOptions{1 << 20, nullptr, true});
  void* weights = call("ggml_new_tensor_2d", context, q8_0, columns, rows);
  void* x = call("ggml_new_tensor_2d", context, f32, columns, tokens);
  void* y = call("ggml_mul_mat", context, weights, call("ggml_rms_norm", context, x, 1e-6F));
  void* graph = call("ggml_new_graph", context);
  call<void>("ggml_build_forward_expand", graph, y);
  void* buffer = call("ggml_backend_alloc_ctx_tensors", context, backend);
  const std::vector<char> zeros(call<std::size_t>("ggml_nbytes", weights));
  call<void>("ggml_backend_tensor_set", weights, zeros.data(), std::size_t{0}, zeros.size());

  const bool supported = call<bool>("ggml_backend_dev_supports_op", device, y);
  const int status = call<int>("ggml_backend_graph_compute", backend, graph);
  std::printf("%s (%s): %s, status %d\n", call<const char*>("ggml_backend_dev_name", device),
              call<const char*>("ggml_backend_dev_description", device), supported ? "supported" : "declined", status);
  call<void>("ggml_backend_buffer_free", buffer);
  call<void>("ggml_backend_free", backend);
  call<void>("ggml_free", context);
}
