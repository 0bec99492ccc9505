#include "ggml/prepare.hpp"

#include "ggml/fuse.hpp"
#include "ggml/translate.hpp"
#include "platform/text.hpp"

namespace kiln::ggml {
namespace {

using text::cat;

/// The table of a step that takes rows of a whole tensor, which it can do repacked or not.
const Operand* whole_table(const Program& program, const Step& step) {
  const auto* get = std::get_if<step::GetRows>(&step);
  if (get == nullptr || !std::holds_alternative<Format>(get->table.type) || !get->table.is_dense()) return nullptr;
  const bool whole = ops::file_bytes(shape_of_weights(get->table)) == program.values[get->table.value].bytes;
  return whole && get->table.sizes[3] == 1 ? &get->table : nullptr;
}

class Binder {
 public:
  Binder(Card& card, RepackedTensors& repacked, const Program& program)
      : card_(card), repacked_(repacked), program_(program), weights_(program.values.size()) {}

  /// Nothing if some weights have turned out to be needed as they are, and the graph must be translated again.
  std::optional<std::vector<std::optional<Weights>>> bind(Stream stream) {
    keep_others_plain();
    if (!repack_weights(stream) || !find_tables()) return std::nullopt;
    return std::move(weights_);
  }

 private:
  [[nodiscard]] Range range_of(const Operand& operand) const {
    const Value& value = program_.values[operand.value];
    return {value.home, value.bytes};
  }

  void keep_others_plain() {
    for (const Step& step : program_.steps) {
      const Operand* table = whole_table(program_, step);
      for (const Use& use : uses_of(step)) {
        const bool lasting = program_.values[use.value()].kind == Value::Kind::lasting;
        if (lasting && use.role != Use::Role::weights && use.operand != table)
          repacked_.keep_plain(range_of(*use.operand));
      }
    }
  }

  bool repack_weights(Stream stream) {
    std::optional<ops::Repacker> repacker;
    for (const Step& step : program_.steps) {
      for (const Use& use : uses_of(step)) {
        if (use.role != Use::Role::weights) continue;
        const WeightsShape shape = shape_of_weights(*use.operand);
        const Range range = range_of(*use.operand);
        if (!repacked_.may_repack(range.data(), shape)) return false;
        if (const Weights* known = repacked_.find(range.data(), shape)) {
          weights_[use.value()] = *known;
          continue;
        }
        if (!repacker) card_.engine->driver().context_synchronize();  // for uploads, and for readers on other streams
        weights_[use.value()] = repack(shape, range, repacker ? *repacker : repacker.emplace(card_.device, stream));
      }
    }
    return true;
  }

  Weights repack(const WeightsShape& shape, Range range, ops::Repacker& repacker) {
    try {
      return repacked_.repack(range.data(), shape, repacker, nullptr);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::out_of_memory) throw;
      card_.log_once(abi::Level::info, "the GPU is nearly full, so weights are repacked by way of the host");
      const PinnedMemory pinned(card_.engine->gpu(), ops::file_bytes(shape));
      return repacked_.repack(range.data(), shape, repacker, pinned.data());
    }
  }

  bool find_tables() {
    for (const Step& step : program_.steps) {
      const Operand* table = whole_table(program_, step);
      if (table == nullptr || program_.values[table->value].kind != Value::Kind::lasting) continue;
      const Range range = range_of(*table);
      if (const Weights* known = repacked_.find(range.data(), shape_of_weights(*table))) {
        weights_[table->value] = *known;
      } else if (weights_[table->value]) {  // it is seen in two shapes
        repacked_.keep_plain(range);
        return false;
      } else {
        repacked_.restore(range);
      }
    }
    return true;
  }

  Card& card_;
  RepackedTensors& repacked_;
  const Program& program_;
  std::vector<std::optional<Weights>> weights_;
};

Prepared plan(Card& card, const abi::Graph& graph) {
  if (card.switches.fuse) {
    Program fused = fuse(translate(card.host, card, graph));
    if (auto placement = place(fused)) return {std::move(fused), std::move(*placement), {}};
    card.log_once(abi::Level::info, "a graph runs unfused, since its results lie where its inputs do");
  }
  Program program = translate(card.host, card, graph);
  Placement placement = place_unfused(program);
  return {std::move(program), std::move(placement), {}};
}

void announce_copied_weights(Card& card, const Program& program) {
  for (const Step& step : program.steps) {
    const auto* product = std::get_if<step::Product>(&step);
    if (product == nullptr || product->lasting) continue;
    const Operand& weights = product->parts.front().weights;
    if (program.values[weights.value].kind != Value::Kind::lasting) continue;
    const WeightsShape shape = shape_of_weights(weights);
    card.log_once(abi::Level::warn,
                  cat(name(shape.format), " weights of ", shape.matrices, " x ", shape.rows, " x ", shape.columns,
                      " cannot be repacked where they lie, so each product repacks a copy, which is slow"));
  }
}

void list_steps(Card& card, const abi::Graph& graph, const Prepared& prepared) {
  std::string line = cat(graph.node_count, " nodes are ", prepared.program.steps.size(), " steps, with ",
                         prepared.placement.spare_bytes, " spare bytes:");
  for (const Step& step : prepared.program.steps) line += cat(' ', name_of(step));
  card.log_once(abi::Level::warn, line);
}

}  // namespace

Prepared prepare(Card& card, const Card::Access& access, const abi::Graph& graph, Stream stream) {
  while (true) {  // each turn leaves one more tensor plain
    Prepared prepared = plan(card, graph);
    auto weights = Binder(card, access.repacked(), prepared.program).bind(stream);
    if (!weights) continue;
    prepared.bindings.weights = std::move(*weights);
    announce_copied_weights(card, prepared.program);
    if (card.switches.list_steps) list_steps(card, graph, prepared);
    return prepared;
  }
}

}  // namespace kiln::ggml
