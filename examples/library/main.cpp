// Gets two instances of a kernel for each GPU that is named, from what CMakeLists.txt has put into this program.
#include <kiln/kiln.h>

#include <cstdio>
#include <cstdlib>

#include "polynomial_cache.h"
#include "polynomial_sources.h"

static void check(kiln_status status) {
  if (status == KILN_OK) return;
  std::fprintf(stderr, "%s\n", kiln_last_error());
  std::exit(1);
}

int main(int count, char** targets) {
  kiln_runtime* runtime = nullptr;
  check(kiln_runtime_create(nullptr, &runtime));
  check(kiln_runtime_add_cache(runtime, polynomial_cache, polynomial_cache_bytes));

  const kiln_named_text degree{"DEGREE", "3"};
  kiln_candidate candidate{};
  candidate.file = "polynomial/evaluate.cu";
  candidate.entry = "evaluate<float>; evaluate<double>";
  candidate.headers = polynomial_sources;
  candidate.header_count = polynomial_sources_count;
  candidate.definitions = &degree;
  candidate.definition_count = 1;

  for (int i = 1; i < count; ++i) {
    kiln_device* device = nullptr;
    kiln_kernel *of_floats = nullptr, *of_doubles = nullptr;
    kiln_kernel_info info{};
    check(kiln_runtime_target(runtime, targets[i], &device));
    check(kiln_kernel_create(device, &candidate, 1, &of_floats));
    check(kiln_kernel_sibling(of_floats, "evaluate<double>", &of_doubles));
    check(kiln_kernel_describe(of_doubles, &info));
    std::printf("%s gets %s, %s\n", targets[i], info.target, info.from_cache ? "from the cache" : "compiled now");
    kiln_kernel_destroy(of_doubles);
    kiln_kernel_destroy(of_floats);
    kiln_device_destroy(device);
  }
  kiln_runtime_destroy(runtime);
}
