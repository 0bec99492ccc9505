#include "ggml/program.hpp"

#include "platform/text.hpp"

namespace kiln::ggml {
namespace {

using Role = Use::Role;

class Uses {
 public:
  std::vector<Use> all;

  void operator()(const step::Elementwise& s) {
    in_lane(0, s.y, {&s.x});
    for (const auto& stage : s.stages) add(stage.operand, Role::read, 0);
  }
  void operator()(const step::Copy& s) { in_lane(0, s.y, {&s.x}); }
  void operator()(const step::GetRows& s) { apart(s.y, {&s.table, &s.rows}); }
  void operator()(const step::SetRows& s) { apart(s.table, {&s.x, &s.rows}); }
  void operator()(const step::AddRows& s) {
    in_lane(0, s.y, {&s.x});
    read({&s.table, &s.rows});
  }
  void operator()(const step::SumRows& s) { apart(s.y, {&s.x}); }
  void operator()(const step::Normalize& s) { in_lane(0, s.y, {&s.x, &s.weight, &s.bias}); }
  void operator()(const step::Softmax& s) {
    in_lane(0, s.y, {&s.x, &s.mask});
    read({&s.sinks});
  }
  void operator()(const step::Rotate& s) {
    int lane = 0;
    for (const auto& part : s.parts) {
      in_lane(part.slots ? Use::no_lane : lane++, part.y, {&part.x});
      read({&part.norm_weight, &part.slots});
    }
    read({&s.positions, &s.frequency_factors});
  }
  void operator()(const step::Route& s) {
    apart(s.experts, {&s.logits});
    add(s.weights, Role::write);
  }
  void operator()(const step::Combine& s) {
    in_lane(0, s.y, {&s.residual});
    read({&s.x, &s.weights});
  }
  void operator()(const step::ViewProduct& s) { apart(s.y, {&s.a, &s.x}); }
  void operator()(const step::Product& s) {
    const Role weights = s.lasting ? Role::weights : Role::read;
    for (const auto& part : s.parts) {
      in_lane(s.residual ? 0 : Use::no_lane, part.y, {&s.residual});
      add(part.weights, weights);
      read({&part.bias});
    }
    add(s.gate, weights);
    add(s.x, s.norm ? Role::write : Role::read);
    if (s.norm) read({&s.norm->x, &s.norm->weight});
    read({&s.gate_bias, &s.experts});
  }
  void operator()(const step::Attend& s) { apart(s.y, {&s.q, &s.k, &s.v, &s.mask, &s.sinks}); }

 private:
  using List = std::initializer_list<const Operand*>;

  void add(const Operand& operand, Role role, int lane = Use::no_lane) {
    if (operand) all.push_back({&operand, role, lane});
  }
  void read(List operands, int lane = Use::no_lane) {
    for (const Operand* operand : operands) add(*operand, Role::read, lane);
  }
  void in_lane(int lane, const Operand& written, List operands) {
    add(written, Role::write, lane);
    read(operands, lane);
  }
  void apart(const Operand& written, List operands) { in_lane(Use::no_lane, written, operands); }
};

const char* tag(const Operand& operand, const char* text) { return operand ? text : ""; }

struct Names {
  std::string operator()(const step::Elementwise& s) const { return text::cat("elementwise*", s.stages.size()); }
  std::string operator()(const step::Copy& /*s*/) const { return "copy"; }
  std::string operator()(const step::GetRows& /*s*/) const { return "get_rows"; }
  std::string operator()(const step::SetRows& /*s*/) const { return "set_rows"; }
  std::string operator()(const step::AddRows& /*s*/) const { return "add_rows"; }
  std::string operator()(const step::SumRows& /*s*/) const { return "sum_rows"; }
  std::string operator()(const step::Normalize& s) const {
    return text::cat("norm", tag(s.weight, "+weight"), tag(s.bias, "+bias"));
  }
  std::string operator()(const step::Softmax& /*s*/) const { return "softmax"; }
  std::string operator()(const step::Rotate& s) const {
    std::vector<std::string> parts;
    parts.reserve(s.parts.size());
    for (const auto& part : s.parts) {
      parts.push_back(part.rotate ? text::cat(tag(part.norm_weight, "norm+"), "rope", tag(part.slots, "+store"))
                                  : "store");
    }
    return text::join(parts, "|");
  }
  std::string operator()(const step::Route& s) const { return s.weights ? "route" : "sort"; }
  std::string operator()(const step::Combine& s) const { return text::cat("combine", tag(s.residual, "+residual")); }
  std::string operator()(const step::ViewProduct& /*s*/) const { return "view_product"; }
  std::string operator()(const step::Product& s) const {
    std::vector<std::string> parts;
    parts.reserve(s.parts.size());
    for (const auto& part : s.parts)
      parts.push_back(text::cat(s.experts ? "experts" : "product", tag(part.bias, "+bias")));
    return text::cat(s.norm ? "norm+" : "", text::join(parts, "|"), tag(s.gate, "+gate"), tag(s.residual, "+residual"));
  }
  std::string operator()(const step::Attend& /*s*/) const { return "attention"; }
};

}  // namespace

std::vector<Use> uses_of(const Step& step) {
  Uses uses;
  uses.all.reserve(8);
  std::visit(uses, step);
  return std::move(uses.all);
}

bool may_coincide(const Use& a, const Use& b) {
  if (!a.writes() && !b.writes()) return true;
  return a.lane != Use::no_lane && a.lane == b.lane && same_layout(*a.operand, *b.operand);
}

std::string name_of(const Step& step) { return std::visit(Names{}, step); }

WeightsShape shape_of_weights(const Operand& weights) {
  return {std::get<Format>(weights.type), weights.sizes[1], weights.sizes[0], weights.sizes[2]};
}

AttentionShape shape_of(const step::Attend& step) {
  return {.queries = step.q.sizes[1],
          .keys = step.k.sizes[1],
          .heads = static_cast<int>(step.q.sizes[2]),
          .kv_heads = static_cast<int>(step.k.sizes[2]),
          .head_size = static_cast<int>(step.k.sizes[0]),
          .value_size = static_cast<int>(step.v.sizes[0]),
          .sequences = static_cast<int>(step.q.sizes[3]),
          .key_format = std::get<Format>(step.k.type),
          .value_format = std::get<Format>(step.v.type)};
}

}  // namespace kiln::ggml
