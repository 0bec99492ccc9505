#include "ops/matmul/product.hpp"

#include <bit>
#include <limits>
#include <ranges>

#include "formats/weights.hpp"
#include "ops/aligned.hpp"
#include "ops/general.hpp"
#include "ops/map/launch.hpp"
#include "ops/map/map.hpp"
#include "ops/matmul/launch.hpp"
#include "ops/matmul/mix.hpp"
#include "ops/matmul/plan.hpp"
#include "ops/matmul/transient.hpp"

namespace kiln::ops {
namespace {

using text::cat;

template <class T = float>
T* data(const Tensor& tensor) {
  return static_cast<T*>(tensor.data);
}

int floats_between_rows(const Tensor& tensor) {
  return static_cast<int>(row_stride(tensor).value_or(0) / static_cast<std::int64_t>(sizeof(float)));
}

MatmulTerms terms_of(const Product& product) { return {product.rounding, true, product.epilogue}; }

Matmul matmul_of(const Product& p, const Product::Part& part) {
  const bool experts = given(p.experts);
  return {.y = data(part.y),
          .x = data(p.x),
          .tokens = experts ? p.experts.sizes[1] : rows_of(p.x),
          .x_stride = floats_between_rows(p.x),
          .bias = data(part.bias),
          .gate = p.gate.repacked.get(),
          .gate_bias = data(p.gate_bias),
          .activation = p.activation,
          .residual = data(p.residual),
          .experts = data<std::int32_t>(p.experts),
          .experts_used = experts ? static_cast<int>(p.experts.sizes[0]) : 0,
          .x_per_expert = experts && p.x.sizes[1] > 1};
}

/// A dry run only needs the matrices' shapes.
Product with_shapes(Product product) {
  const auto complete = [&](Matrix& matrix) {
    if (given(matrix.tensor) && !matrix.repacked)
      matrix.repacked = std::make_shared<Weights>(
          Weights::State::share({.engine = {}, .shape = weights_shape(matrix.tensor), .row_length = 1}));
  };
  for (Product::Part& part : product.parts) complete(part.weights);
  complete(product.gate);
  return product;
}

gpu::Heads heads_of(const Product::Part& part) {
  if (!given(part.turns) && !given(part.cells)) return {};
  return {data(part.turns), data<gpu::i64>(part.cells),
          given(part.turns) ? static_cast<int>(part.turns.sizes[0] / 2) : 1, static_cast<int>(part.y.sizes[1])};
}

bool is_by_token(const Product& product, const Tensor& bias) {
  return given(bias) && !given(product.experts) && rows_of(bias) > 1;
}

GroupPart group_part(const Product& product, const Product::Part& part) {
  return {part.weights.repacked.get(),
          matmul_of(product, part),
          heads_of(part),
          {is_by_token(product, part.bias), is_by_token(product, product.gate_bias)}};
}

/// False unless the pass that packs x applies the gate. Then x has been written.
bool plan_with_gated_x(const Product& product, Planner& planner) {
  const auto& [values, gate, activation] = product.gated_x;
  GroupPart part = group_part(product, product.parts[0]);
  part.product.x = data(values);
  part.product.x_stride = floats_between_rows(values);
  MatmulTerms terms = terms_of(product);
  terms.x_gate = {data(gate), floats_between_rows(gate), glu_of(activation)};
  if (plan_group(planner, {&part, 1}, {}, terms)) return true;
  constexpr std::array functions{Function::silu, Function::gelu, Function::relu};
  Map{product.x, gate, {{functions.at(static_cast<std::size_t>(activation))}, {Function::multiply, values}}}.plan(
      planner);
  return false;
}

void plan_repacked(const Product& product, Planner& planner) {
  if (given(product.gated_x.gate) && plan_with_gated_x(product, planner)) return;
  const Norm& norm = product.norm;
  std::vector<GroupPart> parts;
  parts.reserve(product.parts.size());
  for (const Product::Part& part : product.parts) {
    parts.push_back(group_part(product, part));
    if (given(norm.x)) parts.back().product.x = data(norm.x);
  }
  const MatmulTerms terms = terms_of(product);
  if (plan_group(planner, parts, {data(norm.weight), norm.epsilon}, terms)) return;
  if (given(norm.x)) {
    Norm into_x = norm;
    into_x.y = reshaped(product.x, norm.x.sizes);
    into_x.plan(planner);
  }
  for (GroupPart& part : parts) {
    part.product.x = data(product.x);
    plan_matmul(planner, *part.weights, part.product, terms_for(part, terms));
  }
}

void check_heads(const Check& check, const Product& product, const Product::Part& part) {
  const std::int64_t rows = part.weights.tensor.sizes[1], tokens = rows_of(product.x);
  if (!product.persistent || given(product.gate.tensor) || !product.epilogue.empty() || given(product.residual) ||
      given(product.experts))
    check.fail("turns and cells go with nothing but a bias, and weights that lie repacked");
  if (rows % 16 != 0 || !is_aligned(part.y.data, 8))
    check.fail("turns and cells need an aligned y, and rows in multiples of 16");
  if (given(part.cells) &&
      (!is(part.cells, Integer::i64) || !is_dense(part.cells) || elements_of(part.cells) != tokens))
    check.fail("the cells must be dense i64, one for each token");
  if (!given(part.turns)) return;
  const std::int64_t head = part.turns.sizes[0];
  if (!is_dense_f32(part.turns) || rows_of(part.turns) != tokens || head < 2 ||
      !std::has_single_bit<std::uint64_t>(head))
    check.fail("the turns must be dense f32, with a power of two for each token");
}

void check_rows(const Check& check, const char* what, const Tensor& tensor) {
  check.tensor(what, tensor, Types::f32);
  if (row_stride(tensor).value_or(std::numeric_limits<std::int64_t>::max()) > std::numeric_limits<int>::max())
    check.fail(cat("the rows of ", what, " must be dense and evenly spaced"));
}

void check_gated_x(const Check& check, const Product& product) {
  const auto& [values, gate, activation] = product.gated_x;
  for (const Tensor* factor : {&values, &gate}) {
    check_rows(check, "a factor of x", *factor);
    check.shape("a factor of x", *factor, product.x.sizes);
    if (rows_of(*factor) > 1 && floats_between_rows(*factor) < factor->sizes[0])
      check.fail("a factor of x must not repeat");
  }
  if (product.parts.size() > 1 || !product.persistent || given(product.norm.x) || given(product.gate.tensor) ||
      activation == Activation::swiglu_oai)
    check.fail("a gate on x is SiLU, GELU or ReLU, for one matrix that lies repacked and has no norm or gate");
}

/// That of its first launch.
Mix mix_of(const Product& product) {
  const bool gated = given(product.gate.tensor);
  Mix mix{{}, gated ? Sharing::gated : Sharing::blocks, Bucket::Size::one};
  const auto add = [&](const Matrix& matrix) {
    const auto format = std::get<Format>(matrix.tensor.type);
    if (mix.formats.empty() || mix.formats.back() != format) mix.formats.push_back(format);
  };
  if (gated) add(product.gate);
  for (const Product::Part& part : product.parts | std::views::take(gpu::Products::kMost)) add(part.weights);
  return mix;
}

bool keeps_zero(Function function) {
  return std::ranges::count(std::array{Function::relu, Function::square, Function::silu, Function::gelu}, function) > 0;
}

void check_part(const Check& check, const Product& product, const Product::Part& part) {
  const Tensor& weights = part.weights.tensor;
  check.tensor("the weights", weights, Types::formats);
  check.tensor("y", part.y, Types::floats);
  if (!is(part.y, given(part.cells) ? Format::f16 : Format::f32)) check.fail("y must be f32, or with cells f16");
  if (given(part.turns) || given(part.cells)) check_heads(check, product, part);
  if (!is_dense(weights) || weights.sizes[3] != 1 || (weights.sizes[2] > 1 && !given(product.experts)))
    check.fail("the weights must be one dense matrix, or one for each expert");
  WeightsShape shape = weights_shape(weights);
  if (!product.persistent && shape.matrices <= TransientWeights::most_matrices)
    shape.matrices = std::min<std::int64_t>(shape.matrices, 1);
  quant::check_shape(shape);
  if (!product.persistent && given(product.experts) && (given(part.bias) || given(product.gate_bias)))
    check.fail("experts that do not lie repacked have no biases");
  if (!is_dense(part.y) || rows_of(part.y) > most_product_slots) check.fail("y must be dense, with up to 2^24 rows");
  for (const Tensor* bias : {&part.bias, &product.gate_bias}) {
    if (!given(*bias)) continue;
    if (!product.persistent || !is_by_token(product, *bias)) {
      check.shape("the bias", *bias, {weights.sizes[1], weights.sizes[2], 1, 1});
    } else if (bias->sizes[0] != weights.sizes[1] || rows_of(*bias) != rows_of(product.x)) {
      check.fail("a bias must have one row, or one for each token");
    }
  }
  if (const Tensor& gate = product.gate.tensor; given(gate)) {
    check.tensor("the gate", gate, Types::formats);
    if (!is_dense(gate) || gate.sizes != weights.sizes) check.fail("the gate must have the weights' shape");
    if (gate.type != weights.type && (given(product.residual) || !product.epilogue.empty()))
      check.fail("a gate in another format than the weights allows no residual or epilogue");
  }
  for (const Tensor* added : {&part.bias, &product.gate_bias, &product.residual}) {
    if (given(*added) && !is_dense_f32(*added)) check.fail("a bias or a residual must be dense f32");
  }
}

}  // namespace

std::string Product::name() const {
  std::vector<std::string> names;
  names.reserve(parts.size());
  for (const Part& part : parts)
    names.push_back(cat(given(experts) ? "experts" : "product", if_given(part.bias, "+bias"),
                        if_given(part.turns, "+rope"), if_given(part.cells, "+store")));
  return cat(if_given(norm.x, "norm+"), if_given(gated_x.gate, "gate+"), text::join(names, "|"),
             if_given(gate.tensor, "+gate"), epilogue.empty() ? "" : cat("+chain*", epilogue.size()),
             if_given(residual, "+residual"));
}

void Product::list(Operands& operands) const {
  const Use::Role role = persistent ? Use::Role::weights : Use::Role::read;
  for (const Part& part : parts) {
    operands.in_place(part.y, {&residual});
    operands.takes(part.weights, role);
    operands.reads({&part.bias, &part.turns, &part.cells});
  }
  operands.takes(gate, role);
  given(norm.x) || given(gated_x.gate) ? operands.apart(x, {&norm.x, &norm.weight, &gated_x.values, &gated_x.gate})
                                       : operands.reads({&x});
  operands.reads({&gate_bias, &experts});
}

void Product::check() const {
  const Check check("matmul");
  check_rows(check, "x", x);
  if (given(gated_x.gate)) check_gated_x(check, *this);
  for (const Part& part : parts) check_part(check, *this, part);
  if (given(experts)) {
    check.tensor("experts", experts, Types::i32);
    if (!is_dense(experts) || experts.sizes[0] > most_experts_used ||
        (x.sizes[1] != 1 && x.sizes[1] != experts.sizes[0]))
      check.fail("a token may use up to 256 experts, with one row of x for all or for each");
  }
  if (parts.size() > 1 && (given(gate.tensor) || !epilogue.empty() || given(residual) || given(experts)))
    check.fail("only a single product may have a gate, an epilogue, a residual or experts");
  if (!persistent && (parts.size() > 1 || given(norm.x)))
    check.fail("weights that do not lie repacked are multiplied by themselves");
  if (epilogue.size() > gpu::Product::kMostEpilogueSteps || Expression::of(epilogue).operands() > 0 ||
      (!epilogue.empty() && given(residual))) {
    check.fail("an epilogue has up to four steps, and no operand or residual");
  }
  if (given(experts) && !std::ranges::all_of(epilogue, keeps_zero, &ChainStep::function))
    check.fail("with experts, an epilogue must leave the zeros of a skipped slot");
}

void Product::plan(Planner& planner) const {
  if (persistent) return planner.is_dry() ? plan_repacked(with_shapes(*this), planner) : plan_repacked(*this, planner);
  plan_transient(planner, {parts[0].weights.tensor, gate.tensor, room}, matmul_of(*this, parts[0]), terms_of(*this));
}

const MatmulKernels* Product::sole_kernels(Planner& planner) const {
  if (!persistent || parts.size() > 1 || given(gate.tensor) || given(norm.x) || given(gated_x.gate)) return nullptr;
  const auto of = [&](const Product& whole) {
    return kernels_in_group(planner, {}, group_part(whole, whole.parts[0]), terms_of(whole));
  };
  return planner.is_dry() ? of(with_shapes(*this)) : of(*this);
}

std::vector<jit::Problem> Product::problems() const {
  constexpr std::int64_t any_size = 256;  // the kernels do not depend on it
  std::vector<jit::Problem> all;
  const auto add = [&](const Matrix& matrix) {
    all.push_back(problem_of({.rounding = rounding, .epilogue = Expression::of(epilogue)},
                             {std::get<Format>(matrix.tensor.type), any_size, any_size, given(experts) ? 2 : 1}));
  };
  for (const Part& part : parts) add(part.weights);
  if (given(gate.tensor)) add(gate);
  if (const Mix mix = mix_of(*this); mix.formats.size() > 1) all.push_back(mix.problem());
  if (!epilogue.empty() || given(norm.x) || given(gated_x.gate))
    all.push_back(general_problem());  // for where they are launches of their own
  return all;
}

CombineExperts SummedExperts::whole_sum() const {
  CombineExperts whole = sum;
  whole.x = product.parts[0].y;
  if (given(sum.gains)) whole.experts = product.experts;
  return whole;
}

std::string SummedExperts::name() const { return cat(product.name(), '+', sum.name()); }

void SummedExperts::list(Operands& operands) const {
  product.list(operands);
  operands.in_place(sum.y, {&sum.residual, &sum.shared}, 2 * Operands::first_group);
  operands.reads({&sum.weights, &sum.shared_gate, &sum.gains});
}

void SummedExperts::check() const {
  const Check check("matmul");
  product.check();
  if (!given(product.experts) || !product.persistent || given(product.gate.tensor) || given(product.norm.x) ||
      given(product.gated_x.gate) || given(product.residual) || !product.epilogue.empty())
    check.fail("only experts that lie repacked, with nothing but a bias, are summed");
  whole_sum().check();
  check.shape("the experts", product.experts, sum.weights.sizes);
  for (const Tensor* rows : {&sum.y, &sum.shared, &sum.residual}) {
    if (given(*rows)) check.shape("what is added to a sum of experts", *rows, sum.y.sizes);
  }
  for (const Tensor* tensor : {&sum.y, &sum.weights, &sum.shared, &sum.shared_gate, &sum.residual}) {
    if (given(*tensor) && !is_dense_f32(*tensor)) check.fail("all tensors of a sum of experts must be dense f32");
  }
  if (given(sum.gains) && elements_of(sum.gains) != product.parts[0].weights.tensor.sizes[2])
    check.fail("there must be a gain for each expert");
}

void SummedExperts::plan(Planner& planner) const {
  const Product::Part part = (planner.is_dry() ? with_shapes(product) : product).parts[0];
  plan_summed(planner, *part.weights.repacked, matmul_of(product, part), whole_sum(), terms_of(product));
}

std::vector<jit::Problem> SummedExperts::problems() const {
  std::vector<jit::Problem> all = product.problems();
  all.push_back(
      Mix{{std::get<Format>(product.parts[0].weights.tensor.type)}, Sharing::summed, Bucket::Size::one}.problem());
  all.push_back(general_problem());
  return all;
}

}  // namespace kiln::ops
