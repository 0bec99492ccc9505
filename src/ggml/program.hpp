// A graph in kiln's terms: a list of steps, each of which is one call of an operation in include/kiln.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "ggml/operand.hpp"
#include "kiln/attention.hpp"
#include "kiln/layers.hpp"
#include "ops/matmul/terms.hpp"

namespace kiln::ggml {

/// A tensor that owns memory.
struct Value {
  enum class Kind {
    lasting,  ///< a leaf outside the memory that ggml reuses: weights, or a cache
    input,    ///< written before the program
    result,   ///< written by the program, and perhaps read after it
    local,    ///< only this program sees it, so it may move or vanish
  };

  Kind kind = Kind::local;
  std::byte* home = nullptr;  ///< where ggml put it; null for a local of kiln's own
  std::size_t bytes = 0;
};

namespace step {

struct Elementwise {
  struct Stage {
    Op op = Op::add;
    Operand operand{};
    float a = 0, b = 0;
  };
  Operand y{}, x{};
  std::vector<Stage> stages{};
};

struct Copy {
  Operand y{}, x{};
};

struct GetRows {
  Operand y{}, table{}, rows{};
};

struct SetRows {
  Operand table{}, x{}, rows{};
};

struct AddRows {
  Operand y{}, x{}, table{}, rows{};
};

struct SumRows {
  Operand y{}, x{};
};

struct Normalize {
  Operand y{}, x{}, weight{}, bias{};
  float epsilon = 0;
  bool centered = false;
};

struct Softmax {
  Operand y{}, x{}, mask{}, sinks{};
  float scale = 1, max_bias = 0;
};

struct Rotate {
  struct Part {
    Operand y{}, x{}, norm_weight{}, slots{};
    bool rotate = true;
  };
  struct Angles {
    int dimensions = 0, offset = 0, original_context = 0;
    bool neox = false;
    float base = 0, frequency_scale = 1, yarn_factor = 0, attention_factor = 1, beta_fast = 0, beta_slow = 0;
    bool operator==(const Angles&) const = default;
  };
  std::vector<Part> parts{};
  Operand positions{}, frequency_factors{};
  Angles angles{};
  std::optional<float> norm_epsilon{};
};

struct Route {
  Operand experts{}, weights{}, logits{};
  Scoring scoring = Scoring::none;
  std::optional<float> least_sum{};  ///< the weights are divided by their sum, or by this
  float scale = 1;
};

struct Combine {
  Operand y{}, x{}, weights{}, residual{};
};

struct ViewProduct {
  Operand y{}, a{}, x{};
  ops::Rounding rounding = ops::Rounding::any;
};

/// Products of repacked weights with one x. Only a single part may have a gate, a residual or experts.
struct Product {
  struct Part {
    Operand y{}, weights{}, bias{};
  };
  std::vector<Part> parts{};
  Operand x{};
  Operand gate{}, gate_bias{};
  Activation activation = Activation::silu;
  Operand residual{};
  std::optional<Normalize> norm{};  ///< gives x, which then need not be written
  Operand experts{};                ///< dense; -1 gives zeros
  ops::Rounding rounding = ops::Rounding::any;
  bool lasting = true;  ///< the weights are repacked where they lie; otherwise a copy is, at each run
};

struct Attend {
  Operand y{}, q{}, k{}, v{}, mask{}, sinks{};
  float scale = 1, max_bias = 0, softcap = 0;
};

}  // namespace step

using Step = std::variant<step::Elementwise, step::Copy, step::GetRows, step::SetRows, step::AddRows, step::SumRows,
                          step::Normalize, step::Softmax, step::Rotate, step::Route, step::Combine, step::ViewProduct,
                          step::Product, step::Attend>;

struct Program {
  std::vector<Value> values;
  std::vector<Step> steps;
};

/// An operand of a step, which must outlive this.
struct Use {
  enum class Role { read, write, weights };
  static constexpr int no_lane = -1;

  const Operand* operand;
  Role role;
  int lane = no_lane;  ///< a step may write over what it reads if the two share a lane and lie alike

  [[nodiscard]] int value() const { return operand->value; }
  [[nodiscard]] bool writes() const { return role == Role::write; }
};

[[nodiscard]] std::vector<Use> uses_of(const Step& step);

/// Whether the step is right if the two start at one address.
[[nodiscard]] bool may_coincide(const Use& a, const Use& b);

/// Such as "product+gate", for logs and tests.
[[nodiscard]] std::string name_of(const Step& step);

[[nodiscard]] WeightsShape shape_of_weights(const Operand& weights);

/// With no addresses.
[[nodiscard]] AttentionShape shape_of(const step::Attend& step);

}  // namespace kiln::ggml
