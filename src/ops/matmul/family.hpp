// A family of product kernels, as one object: its candidates, their source and needs, and its launches.
#pragma once

#include <memory>
#include <variant>
#include <vector>

#include "jit/builtin_kernel.hpp"
#include "ops/matmul/vector_geometry.hpp"
#include "ops/planner.hpp"

namespace kiln::ops {

/// The most that x takes in scratch memory. A product with more tokens runs in parts.
inline constexpr std::int64_t most_packed_bytes = 64 << 20;
inline constexpr std::int64_t most_launch_slots = 65535;  ///< a grid's y and z

/// A method with its kernels loaded.
struct MatmulKernels {
  Method method;
  const quant::FormatInfo& format;
  jit::Choice choice;
  bool has_epilogue = false;

  /// Dividing a product for a stream kernel takes long, so it is done once for each group that begins with this one,
  /// and count of multiprocessors.
  using StreamPlans = jit::LazyMap<std::pair<std::vector<std::pair<Format, Extent>>, int>, StreamPlan>;
  std::unique_ptr<StreamPlans> stream_plans = std::make_unique<StreamPlans>();
};

/// A product of repacked weights that is small enough for one launch.
struct RepackedJob {
  gpu::Product product;
  std::array<float, 2> gains{1, 1};  ///< of the matrix and its gate, for the host
};

struct StridedJob {
  Tensor y, a, x;
};

/// A family takes one of the two.
using Job = std::variant<RepackedJob, StridedJob>;

class Group;

class Family {
 public:
  /// The candidates with this arithmetic, fastest first, whether or not the GPU can run them.
  [[nodiscard]] virtual std::vector<Method> methods(Method::Math math, const Bucket& bucket,
                                                    const Profile& profile) const = 0;
  [[nodiscard]] virtual std::string name(const Method& method) const = 0;

  /// The family's own reason against a method that would pass the gate; empty if it has none.
  [[nodiscard]] virtual std::string why_unfit(const Method& /*method*/, const Bucket& /*bucket*/,
                                              const Profile& /*profile*/) const {
    return {};
  }

  /// Each with its source and needs. The first is the main one, and has shared_bytes() and threads().
  [[nodiscard]] virtual std::vector<Candidate> kernels(const Method& method, const quant::FormatInfo& format,
                                                       bool experts) const = 0;
  [[nodiscard]] virtual std::size_t writing_kernel() const { return 0; }  ///< the one that writes y

  [[nodiscard]] virtual int shared_bytes(const Method& method, const quant::FormatInfo& /*format*/) const {
    return method.stream_bytes;
  }
  [[nodiscard]] virtual int threads(const Method& method, const quant::FormatInfo& /*format*/) const {
    return gpu::kWarpSize * method.shape.warps;
  }

  /// One token's k-tile of x, in the form that the kernel reads.
  [[nodiscard]] virtual int token_bytes(const Method& method, const quant::FormatInfo& format) const {
    return gpu::activation_bytes(math_of(method).encoding, format.strip.piece);
  }

  /// How many rows of y one job may have.
  [[nodiscard]] virtual std::int64_t most_slots(const MatmulKernels& /*kernels*/,
                                                const MatmulProblem& /*problem*/) const {
    return most_launch_slots;
  }

  virtual void launch(Planner& planner, const MatmulKernels& kernels, const Job& job) const = 0;

  /// Whether it takes a Group, which may have a norm.
  [[nodiscard]] virtual bool takes_groups() const { return false; }
  virtual void launch_group(Planner& /*planner*/, const Group& /*group*/) const {}

  /// Whether it can make one kernel for several formats.
  [[nodiscard]] virtual bool mixes_formats() const { return false; }
  [[nodiscard]] virtual Candidate mixed_kernel(std::span<const GroupShape> /*formats*/, Sharing /*sharing*/) const {
    return {};
  }

 protected:
  ~Family() = default;
};

[[nodiscard]] const Family& family_of(Method::Family family);

const Family& vector_family();
const Family& ring_stream_family();
const Family& stream_family();
const Family& warpgroup_family();
const Family& tiled_family();
const Family& library_family();
const Family& plain_family();
const Family& strided_tiles_family();
const Family& strided_dots_family();
const Family& narrow_family();

/// The one-token kernel for a gate and its matrix in different formats, in that order.
void launch_gated_vectors(Planner& planner, const Group& group);

/// The same for one product of experts and their sum. False if it cannot be had, or does not fit.
[[nodiscard]] bool launch_summed_vectors(Planner& planner, const Group& group, gpu::SlotSum sum);

// One launch with a given geometry, for tuning.
void launch(Planner& planner, const MatmulKernels& kernels, const gpu::Product& product, const VectorPlan& plan);
void launch(Planner& planner, const MatmulKernels& kernels, const gpu::Product& product, const StreamPlan& plan);
void launch(Planner& planner, const MatmulKernels& kernels, const gpu::Product& product, const TilePlan& plan);

/// The cuBLAS rung's first step, on the matrix (0) or its gate (1).
void launch_decoding(Planner& planner, const MatmulKernels& kernels, const gpu::Product& product,
                     const gpu::Slice& slice, int which);

}  // namespace kiln::ops
