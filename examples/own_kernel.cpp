// Your own kernel: a rung for Hopper and later, and one for every other GPU. Each gets the first that it can run.
#include <cstdio>
#include <kiln/kiln.hpp>

constexpr const char* kSource = R"cuda(
__device__ __align__(16) int table[8] = {1, 2, 3, 4, 5, 6, 7, 8};

template <int Count>
__global__ void sum(int start) {
  __shared__ __align__(16) int tile[Count];
#if KILN_HAS_BULK_COPY
  __shared__ unsigned long long barrier;
  asm volatile(R"({
    mbarrier.init.shared::cta.b64 [%0], 1;
    fence.proxy.async;
    mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %3;
    cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%1], [%2], %3, [%0];
    .reg .pred done;
    wait: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], 0;
    @!done bra wait;
  })" ::"r"(unsigned(__cvta_generic_to_shared(&barrier))), "r"(unsigned(__cvta_generic_to_shared(tile))),
        "l"(__cvta_generic_to_global(table)), "n"(sizeof tile) : "memory");
#else
  for (int i = 0; i < Count; ++i) tile[i] = table[i];
#endif
  for (int value : tile) start += value;
  printf("the GPU says %d\n", start);
})cuda";

kiln::Kernel sum_for(const kiln::Device& device) {
  kiln::Kernel sum = device.kernel({
      {.name = "bulk copy", .source = kSource, .entry = "sum<8>", .needs = {kiln::Feature::bulk_copy}},
      {.name = "portable", .source = kSource, .entry = "sum<8>"},
  });
  std::printf("%s for %s, %s\n", sum.plan().name.c_str(), sum.plan().target.c_str(),
              sum.from_cache() ? "from the cache" : "compiled now");
  return sum;
}

int main() try {
  const kiln::Runtime runtime;
  if (runtime.device_count() > 0) {
    sum_for(runtime.device(0)).launch({.grid = 1, .block = 1}, 6);
  } else {
    for (const char* target : {"sm_86", "sm_90"}) sum_for(runtime.target(target));
    std::puts("there is no GPU, so nothing was run");
  }
} catch (const kiln::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
