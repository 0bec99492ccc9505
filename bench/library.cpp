// What a large library's headers cost: a hit, and a second instance with precompiled headers beside bare NVRTC.
//
//   bench_library CUTLASS_INCLUDE_FOLDER CCCL_INCLUDE_FOLDER PATH_OF_GEMM_CUH
#include <algorithm>
#include <chrono>
#include <cstdio>

#include "jit/shared.hpp"
#include "kiln/kiln.hpp"
#include "platform/temporary.hpp"
#include "platform/text.hpp"
#include "times.hpp"

namespace {

using kiln::text::cat;

constexpr int runs = 9;

constexpr const char* sort = R"(#include <cub/block/block_radix_sort.cuh>
template <int Items>
__global__ void sort(int* p) {
  using Sort = cub::BlockRadixSort<int, 128, Items>;
  __shared__ typename Sort::TempStorage storage;
  int keys[Items];
  for (int i = 0; i < Items; ++i) keys[i] = p[threadIdx.x * Items + i];
  Sort(storage).Sort(keys);
  for (int i = 0; i < Items; ++i) p[threadIdx.x * Items + i] = keys[i];
})";

double milliseconds(const std::function<void()>& action) { return microseconds(action) / 1000; }

void time_hits(const char* name, const kiln::Candidate& candidate, const std::filesystem::path& cache) {
  const auto get = [&] { (void)kiln::Runtime({.cache_dir = cache}).target("sm_90").kernel(candidate); };
  const double compile = milliseconds(get);
  std::vector<double> first, later;
  for (int run = 0; run < runs; ++run) {
    later.push_back(milliseconds(get));
    for (const auto& record : std::filesystem::directory_iterator(cache / "v1/records")) {
      if (record.file_size() > 1000) remove(record);  // the shortcut, but not what the compiler can do
    }
    first.push_back(milliseconds(get));
  }
  std::printf("%s: compile %.0f ms, first hit on a machine %.1f ms, later hits %.1f ms\n", name, compile, median(first),
              median(later));
}

void time_instances(const std::filesystem::path& cccl, const std::filesystem::path& folder) {
  const kiln::Runtime runtime({.cache_dir = folder / "cache"});
  const kiln::jit::Compiler& compiler = *kiln::jit::Shared::of(runtime).compilers.assign({90, 90, 0}).value().compiler;
  kiln::cuda::Program program{
      .source = sort, .options = {"-arch=sm_90a", "-std=c++17", "--pch", cat("--pch-dir=", folder), cat("-I", cccl)}};
  for (const auto& include : compiler.include_dirs) program.options.push_back(cat("-I", include));

  std::vector<double> bare, through_kiln;
  for (const bool is_bare : {true, false}) {
    for (int items = 1; items <= runs + 1; ++items) {
      program.entries = {cat("sort<", items, ">")};
      const double time = milliseconds([&] {
        if (!is_bare) {
          (void)runtime.target("sm_90").kernel(
              {.source = sort, .entry = program.entries[0], .include_dirs = {cccl}, .options = {"--pch"}});
        } else if (const auto output = compiler.load().compile(program); !output.succeeded) {
          throw kiln::Error(kiln::ErrorCode::compile_failed, output.log);
        }
      });
      if (items > 1) (is_bare ? bare : through_kiln).push_back(time);
    }
  }
  std::printf("a further CUB instance with --pch: kiln %.0f ms, bare NVRTC %.0f ms, ratio %.2f\n", median(through_kiln),
              median(bare), median(through_kiln) / median(bare));
}

}  // namespace

int main(int count, char** words) try {
  if (count != 4)
    throw std::runtime_error("name the include folders of CUTLASS and CCCL, and examples/cutlass/gemm.cuh");
  const kiln::platform::TemporaryFolder folder;
  time_hits("CUTLASS GEMM",
            {.file = words[3],
             .entry = "cutlass::device_kernel<example::Gemm>",
             .include_dirs = {words[1]},
             .definitions = {{"NDEBUG", "1"}},
             .options = {"-default-device", "--disable-warnings"}},
            folder.path() / "gemm");
  time_hits("CUB sort", {.source = sort, .entry = "sort<4>", .include_dirs = {words[2]}}, folder.path() / "sort");
  time_instances(words[2], folder.path());
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
