#include "ops/matmul/transient.hpp"

#include <algorithm>

#include "formats/weights.hpp"
#include "matmul/renumber.cuh"
#include "ops/map/launch.hpp"

namespace kiln::ops {
namespace {

using gpu::ceil_div;
using std::int64_t;

struct RepackKey {
  WeightsShape shape;

  [[nodiscard]] jit::Ladder ladder(const Profile& /*profile*/) const { return quant::repack_ladder(shape); }
  bool operator<(const RepackKey& other) const { return shape.format < other.shape.format; }
};

struct RenumberingKey {
  WeightsShape shape;

  [[nodiscard]] jit::Ladder ladder(const Profile& /*profile*/) const { return renumbering_ladder(shape); }
  bool operator<(const RenumberingKey& /*other*/) const { return false; }
};

/// A part is a range of the rows of some of the matrices that are used.
class Parts {
 public:
  Parts(Planner& planner, const TransientWeights& job, const Matmul& product, const MatmulTerms& terms)
      : planner_(planner), product_(product), terms_(terms), whole_(weights_shape(job.weights)) {
    sources_.push_back({job.weights});
    if (given(job.gate)) sources_.push_back({job.gate});
    slots_ = product.experts != nullptr ? product.tokens * product.experts_used : 0;
    terms_.all_matrices = std::min<int64_t>(whole_.matrices, gpu::RouteLayout::kMostMatrices);
    divide(static_cast<int64_t>(job.room));
    take_room();
  }

  void plan() {
    // An epilogue that is a launch of its own would meet every part's results.
    const std::span epilogue = parts_ > 1 ? std::exchange(terms_.epilogue, {}) : std::span<const ChainStep>{};
    if (slots_ > 0) {
      planner_.launch(planner_.choose(RenumberingKey{planned_shape(sources_[0])}), 0,
                      {.block = gpu::RenumberArguments::kThreads}, renumbering_);
    }
    for (int64_t first_row = 0; first_row < whole_.rows; first_row += rows_) {
      for (int part = 0; part < parts_; ++part) multiply(part, first_row);
    }
    if (epilogue.empty()) return;
    const Tensor y = dense(product_.y, Format::f32, {whole_.rows, slots_});
    launch_chain(planner_, y, y, epilogue);
  }

 private:
  struct Source {
    Tensor tensor;
    std::byte* copies = nullptr;
    float *peaks = nullptr, *gains = nullptr;
  };

  [[nodiscard]] WeightsShape shape_of(const Source& source, int64_t rows, int64_t matrices) const {
    return {std::get<Format>(source.tensor.type), rows, whole_.columns, matrices};
  }
  [[nodiscard]] WeightsShape planned_shape(const Source& source) const {
    return shape_of(source, whole_.rows, terms_.all_matrices);
  }

  void divide(int64_t room) {
    constexpr int64_t row_step = 256;  // whole tiles
    const auto bytes_of = [&](int64_t rows) {
      int64_t bytes = 0;
      for (const Source& source : sources_)
        bytes += static_cast<int64_t>(quant::repacked_bytes(shape_of(source, rows, 1)));
      return bytes;
    };
    const int64_t most_rows =
        bytes_of(whole_.rows) <= room ? whole_.rows : std::max<int64_t>(room / bytes_of(row_step), 1) * row_step;
    rows_ = std::min(gpu::round_up(ceil_div(whole_.rows, ceil_div(whole_.rows, most_rows)), row_step), whole_.rows);
    const int64_t used = std::clamp<int64_t>(slots_, 1, whole_.matrices);
    parts_ = static_cast<int>(ceil_div(used, std::clamp<int64_t>(room / bytes_of(rows_), 1, terms_.all_matrices)));
    copies_ = static_cast<int>(ceil_div<int64_t>(used, parts_));
  }

  void take_room() {
    const auto lay_out = [&](std::byte* base) {
      ScratchLayout layout;
      const auto add = [&]<class T>(T*& array, std::size_t count) {
        array = reinterpret_cast<T*>(base + layout.add(count * sizeof(T)));
      };
      for (Source& source : sources_) {
        const WeightsShape shape = shape_of(source, rows_, copies_);
        add(source.copies, quant::repacked_bytes(shape));
        add(source.peaks, quant::peak_count(shape));
        add(source.gains, copies_);
      }
      add(renumbering_.numbers, whole_.matrices);
      add(renumbering_.used, static_cast<std::size_t>(parts_) * copies_);
      add(renumbering_.routings, parts_ * slots_);
      return layout.bytes();
    };
    renumbering_ = {
        product_.experts, nullptr, nullptr, nullptr, static_cast<int>(slots_), static_cast<int>(whole_.matrices),
        parts_,           copies_};
    lay_out(planner_.weights_room(lay_out(static_cast<std::byte*>(sources_[0].tensor.data))));
  }

  void multiply(int part, int64_t first_row) {
    const int64_t rows = std::min(rows_, whole_.rows - first_row);
    std::vector<Weights> copies;
    copies.reserve(sources_.size());
    for (const Source& source : sources_)
      copies.push_back(Weights::State::share({.engine = {}, .shape = shape_of(source, rows, copies_)}));
    Matmul product = product_;
    const auto from_first_row = [&](auto*& vector) { vector += vector != nullptr ? first_row : 0; };
    from_first_row(product.y), from_first_row(product.residual), from_first_row(product.bias),
        from_first_row(product.gate_bias);
    product.y_stride = whole_.rows;
    if (copies.size() > 1) product.gate = &copies[1];
    if (slots_ > 0) product.experts = renumbering_.routings + part * slots_;
    const bool needs_range = computes_in_halves(planner_, copies[0], product, terms_);
    for (std::size_t i = 0; i < copies.size(); ++i)
      copies[i] = repacked(sources_[i], copies[i].shape(), part, first_row, needs_range);
    plan_matmul(planner_, copies[0], product, terms_);
  }

  /// By this part and those before it, at most.
  [[nodiscard]] std::span<const std::byte> bytes_read(const Tensor& weights, int part) const {
    const std::span all(static_cast<const std::byte*>(weights.data), span_of(weights));
    if (slots_ == 0 || !renumbering_.keeps_numbers()) return all;
    return all.first(all.size() / whole_.matrices * std::min(int64_t{part + 1} * copies_, whole_.matrices));
  }

  Weights repacked(const Source& source, const WeightsShape& shape, int part, int64_t first_row, bool needs_range) {
    Weights::State state{.engine = {}, .shape = shape, .data = source.copies, .gains = source.gains};
    state.matrix_bytes = static_cast<int64_t>(quant::repacked_bytes(shape)) / copies_;
    const auto clear_peaks = [&] { planner_.clear(source.peaks, quant::peak_count(shape) * sizeof(float)); };
    if (needs_range) clear_peaks();
    planner_.await(bytes_read(source.tensor, part));
    const auto* blocks = static_cast<const std::byte*>(source.tensor.data) + first_row * source.tensor.strides[1];
    auto [launch, arguments] = quant::repacking(shape, blocks, source.copies, source.peaks);
    arguments.source_matrix_bytes = whole_.rows * arguments.row_bytes;
    if (slots_ > 0) arguments.sources = renumbering_.used + int64_t{part} * copies_;
    planner_.launch(planner_.choose(RepackKey{planned_shape(source)}), 0, launch, arguments);
    if (needs_range && planner_.will_wait()) {
      quant::set_gains(planner_.engine(), state, source.peaks, planner_.stream());
    } else if (slots_ == 0) {
      clear_peaks();  // without a routing to wait for, a kernel could start on the weights before they are whole
    }
    return Weights::State::share(std::move(state));
  }

  Planner& planner_;
  const Matmul& product_;
  MatmulTerms terms_;
  WeightsShape whole_;
  std::vector<Source> sources_;  ///< the weights, and any gate
  int64_t slots_ = 0;            ///< 0 without experts
  int64_t rows_ = 0;
  int parts_ = 0, copies_ = 0;  ///< for each range of rows, and of each part
  gpu::RenumberArguments renumbering_{};
};

}  // namespace

void plan_transient(Planner& planner, const TransientWeights& weights, const Matmul& product,
                    const MatmulTerms& terms) {
  if (product.tokens > 0) Parts(planner, weights, product, terms).plan();
}

jit::Ladder renumbering_ladder(const WeightsShape& shape) {
  Candidate kernel = jit::builtin_kernel("renumber", {"matmul/renumber.cuh"}, "renumber_experts");
  kernel.pdl = false;  // nor has the repacking after it
  return {.subject = "renumbering experts",
          .rungs = {{.name = kernel.name, .kernels = {kernel}}},
          .problem = quant::recorded_problem(shape)};
}

}  // namespace kiln::ops
