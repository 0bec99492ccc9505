// The C interface: compile a kernel of your own, and launch it if there is a GPU.
#include <kiln/kiln.h>
#include <stdio.h>
#include <stdlib.h>

static void check(kiln_status status) {
  if (status == KILN_OK) return;
  fprintf(stderr, "%s\n", kiln_last_error());
  exit(1);
}

int main(void) {
  kiln_runtime* runtime = NULL;
  kiln_device* device = NULL;
  int32_t gpus = 0;
  check(kiln_runtime_create(NULL, &runtime));
  check(kiln_runtime_device_count(runtime, &gpus));
  check(gpus > 0 ? kiln_runtime_device(runtime, 0, &device) : kiln_runtime_target(runtime, "sm_86", &device));

  const kiln_candidate twice = {.source = "__global__ void twice(int n) { printf(\"the GPU says %d\\n\", 2 * n); }"};
  kiln_kernel* kernel = NULL;
  kiln_kernel_info info;
  check(kiln_kernel_create(device, &twice, 1, &kernel));
  check(kiln_kernel_describe(kernel, &info));
  printf("%zu bytes for %s, %s\n", info.code_bytes, info.target, info.from_cache ? "from the cache" : "compiled now");

  if (gpus > 0) {
    const int n = 21;
    const kiln_launch launch = {.grid = {1}, .block = {1}};
    check(kiln_kernel_launch(kernel, &launch, (const void*[]){&n}, (size_t[]){sizeof n}, 1));
  } else {
    puts("there is no GPU, so nothing was run");
  }

  kiln_kernel_destroy(kernel);
  kiln_device_destroy(device);
  kiln_runtime_destroy(runtime);
  return 0;
}
