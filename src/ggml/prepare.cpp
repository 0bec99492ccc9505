#include "ggml/prepare.hpp"

#include "ggml/admission.hpp"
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
  const bool whole = quant::file_bytes(shape_of_weights(get->table)) == program.values[get->table.value].bytes;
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
    // Only behind an rpc-server can an input have been taken for weights.
    for (const Value& value : program_.values) {
      if (value.kind != Value::Kind::lasting && value.home != nullptr) repacked_.evict({value.home, value.bytes});
    }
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
    std::optional<quant::Repacker> repacker;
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

  Weights repack(const WeightsShape& shape, Range range, quant::Repacker& repacker) {
    try {
      return repacked_.repack(range.data(), shape, repacker, nullptr);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::out_of_memory) throw;
      card_.log_once(LogLevel::info, "the GPU is nearly full, so weights are repacked by way of the host");
      const PinnedMemory pinned(card_.engine->gpu(), quant::file_bytes(shape));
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
      } else if (repacked_.evict(range)) {  // it is seen in two shapes
        return false;
      }
    }
    return true;
  }

  Card& card_;
  RepackedTensors& repacked_;
  const Program& program_;
  std::vector<std::optional<Weights>> weights_;
};

Segment plan(Card& card, const abi::Graph& graph) {
  if (card.switches.fuse) {
    Program fused = fuse(translate(card.host, card, graph));
    if (auto placement = place(fused)) return {std::move(fused), std::move(*placement), {}};
    card.log_once(LogLevel::info, "a graph runs unfused, since its results lie where its inputs do");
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
    card.log_once(LogLevel::warn,
                  cat(name(shape.format), " weights of ", shape.matrices, " x ", shape.rows, " x ", shape.columns,
                      " cannot be repacked where they lie, so each product repacks a copy, which is slow"));
  }
}

void list_steps(Card& card, const abi::Graph& graph, const Segment& segment) {
  std::string line = cat(graph.node_count, " nodes are ", segment.program.steps.size(), " steps, with ",
                         segment.placement.spare_bytes, " spare bytes:");
  for (const Step& step : segment.program.steps) line += cat(' ', name_of(step));
  card.log_once(LogLevel::warn, line);
}

Segment prepare_segment(Card& card, RepackedTensors& repacked, const abi::Graph& graph, Stream stream) {
  while (true) {  // each turn leaves one more tensor plain
    Segment segment = plan(card, graph);
    auto weights = Binder(card, repacked, segment.program).bind(stream);
    if (!weights) continue;
    segment.bindings.weights = std::move(*weights);
    announce_copied_weights(card, segment.program);
    if (card.switches.list_steps) list_steps(card, graph, segment);
    return segment;
  }
}

/// The places of the nodes that the CPU computes. It reads their tensors as ggml lays them out.
std::vector<int> find_cpu_nodes(Card& card, RepackedTensors& repacked, const abi::Graph& graph) {
  std::vector<int> places;
  const auto keep_plain = [&](const abi::Tensor* tensor) {
    if (tensor != nullptr && card.holds(*tensor)) repacked.evict({tensor->data, card.host.ggml.nbytes(tensor)});
  };
  for (int place = 0; place < graph.node_count; ++place) {
    const abi::Tensor* node = graph.nodes[place];
    if (!needs_cpu(card, *node)) continue;
    places.push_back(place);
    keep_plain(node);
    std::ranges::for_each(node->sources, keep_plain);
  }
  return places;
}

/// As ggml cuts its own splits.
abi::Graph part_of(abi::Graph graph, int first, int end) {
  graph.nodes += first;
  graph.node_count = end - first;
  return graph;
}

}  // namespace

std::vector<Segment> prepare(Card& card, const Card::Access& access, const abi::Graph& graph, Stream stream) {
  RepackedTensors& repacked = access.repacked();
  while (true) {
    const std::vector<int> cpu_nodes = find_cpu_nodes(card, repacked, graph);
    const std::uint64_t epoch = repacked.epoch();
    std::vector<Segment> segments;
    int first = 0;
    for (const int place : cpu_nodes) {
      segments.push_back(prepare_segment(card, repacked, part_of(graph, first, place), stream));
      segments.back().cpu_node = place;
      first = place + 1;
    }
    segments.push_back(prepare_segment(card, repacked, part_of(graph, first, graph.node_count), stream));
    // One segment may have repacked or restored what another, or the CPU, relies on. What is restored stays so.
    if (cpu_nodes.empty() || epoch == repacked.epoch()) return segments;
  }
}

}  // namespace kiln::ggml
