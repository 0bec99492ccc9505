// The last rung of every product of repacked weights. It needs no feature and no shared memory.
#include "ops/matmul/family.hpp"

namespace kiln::ops {
namespace {

class Plain final : public Family {
 public:
  [[nodiscard]] std::vector<Method> methods(Method::Math math, const Bucket& /*bucket*/,
                                            const Profile& /*profile*/) const override {
    return {{.family = Method::Family::plain,
             .math = math,
             .shape = {.tokens = 1, .warps = 8, .row_tiles = 1, .x_stages = 0, .w_stages = 0}}};
  }

  [[nodiscard]] std::string name(const Method& /*method*/) const override { return "portable"; }

  [[nodiscard]] std::vector<Candidate> kernels(const Method& /*method*/, const quant::FormatInfo& format,
                                               bool /*experts*/) const override {
    return {jit::builtin_kernel({}, {format.header, "matmul/plain.cuh"}, text::cat("plain_matmul<", format.type, ">"))};
  }

  void launch(Planner& planner, const MatmulKernels& kernels, const Job& job) const override {
    const gpu::Product& product = std::get<RepackedJob>(job).product;
    const int warps = kernels.method.shape.warps;
    const Dim3 grid(gpu::ceil_div(product.tiles, warps), product.slots);
    planner.launch(kernels.choice, 0, {.grid = grid, .block = Dim3(gpu::kWarpSize, warps)}, product);
  }
};

}  // namespace

const Family& plain_family() {
  static constexpr Plain family;
  return family;
}

}  // namespace kiln::ops
