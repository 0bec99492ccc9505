#include "ggml/runner.hpp"

#include "ggml/admission.hpp"
#include "ggml/translate.hpp"
#include "platform/text.hpp"

namespace kiln::ggml {

/// One of ggml's graphs, cut at the nodes that the CPU computes.
class Runner::Split final : public graph::HostGraph {
 public:
  Split(Runner& runner, const Gpu::Access& access, const abi::Graph& nodes)
      : runner_(runner), gpu_(runner.gpu_), access_(access), graph_(nodes) {}

  [[nodiscard]] std::uint64_t identity() const override { return gpu_.host.identity_of(graph_); }

  [[nodiscard]] cache::Key key() const override {
    std::string& bytes = runner_.key_bytes_;
    bytes.clear();
    const auto add_bytes = [&](const void* from, std::size_t count) {
      bytes.append(static_cast<const char*>(from), count);
    };
    // Most tensors come up several times in a row, and then their address stands for them.
    std::array<const abi::Tensor*, 64> recent{};
    const auto add = [&](const abi::Tensor* tensor) {
      const auto address = reinterpret_cast<std::uintptr_t>(tensor);
      add_bytes(&address, sizeof address);
      if (std::exchange(recent[address / sizeof(abi::Tensor) % recent.size()], tensor) != tensor)
        add_bytes(tensor, offsetof(abi::Tensor, name));
    };
    for (const abi::Tensor* node : std::span(graph_.nodes, graph_.node_count)) {
      add(node);
      const int uses = use_count(graph_, *node);
      add_bytes(&uses, sizeof uses);
      for (const abi::Tensor* source : node->sources) {
        if (source != nullptr) add(source);
      }
      if (node->viewed != nullptr) add(node->viewed);
    }
    return cache::Hasher().add(bytes).finish();
  }

  [[nodiscard]] std::vector<graph::Segment> prepare(bool may_fuse) override {
    while (true) {
      const std::vector<int> cpu_nodes = find_cpu_nodes();
      const std::uint64_t epoch = access_.repacked().epoch();
      std::vector<graph::Segment> segments;
      int first = 0;
      for (const int place : cpu_nodes) {
        segments.push_back(segment_of(std::exchange(first, place + 1), place, may_fuse));
        segments.back().host_step = place;
      }
      segments.push_back(segment_of(first, graph_.node_count, may_fuse));
      // One segment may have repacked or restored what another, or the CPU, relies on. What is restored stays so.
      if (cpu_nodes.empty() || epoch == access_.repacked().epoch()) return segments;
    }
  }

  void await_inputs() override { access_.transfers().put_before(runner_.executor_.stream()); }

  void run_on_host(int step) override {
    (runner_.cpu_ ? *runner_.cpu_ : runner_.cpu_.emplace(gpu_)).compute(*graph_.nodes[step], runner_.stream());
  }

 private:
  /// The CPU reads their tensors as ggml lays them out.
  [[nodiscard]] std::vector<int> find_cpu_nodes() const {
    std::vector<int> places;
    const auto keep_plain = [&](const abi::Tensor* tensor) {
      if (tensor != nullptr && gpu_.holds(*tensor))
        access_.repacked().evict({tensor->data, gpu_.host.ggml.nbytes(tensor)});
    };
    for (int place = 0; place < graph_.node_count; ++place) {
      const abi::Tensor* node = graph_.nodes[place];
      if (!needs_cpu(gpu_, *node)) continue;
      places.push_back(place);
      keep_plain(node);
      std::ranges::for_each(node->sources, keep_plain);
    }
    return places;
  }

  [[nodiscard]] graph::Segment segment_of(int first, int end, bool may_fuse) const {
    abi::Graph part = graph_;  // as ggml cuts its own splits
    part.nodes += first;
    part.node_count = end - first;
    const auto program = [&] { return translate(gpu_.host, gpu_, part); };
    graph::Segment segment = graph::prepare(gpu_.device, gpu_.warmer, access_.repacked(), program,
                                            may_fuse && gpu_.switches.fuse, runner_.executor_.stream());
    if (gpu_.switches.list_steps) {
      std::string line = text::cat(part.node_count, " nodes are ", segment.program.steps.size(), " steps, with ",
                                   segment.placement.spare_bytes, " spare bytes:");
      for (const ops::Operation& step : segment.program.steps) line += text::cat(' ', step.name());
      gpu_.log_once(LogLevel::warn, line);
    }
    return segment;
  }

  Runner& runner_;
  Gpu& gpu_;
  const Gpu::Access& access_;
  const abi::Graph& graph_;
};

Runner::Runner(Gpu& gpu)
    : gpu_(gpu),
      executor_(gpu.device, gpu.warmer, gpu.switches.capture),
      mark_(gpu.engine->gpu(), CU_EVENT_DISABLE_TIMING) {}

Stream Runner::stream() {
  has_work_ = true;
  executor_.arrivals().await_all();
  return executor_.stream();
}

void Runner::upload_experts(Range to, const void* from) {
  has_work_ = true;
  executor_.arrivals().upload(to, from);
}

void Runner::synchronize() {
  if (has_work_.exchange(false)) executor_.synchronize();
}

void Runner::run(const abi::Graph& graph) {
  has_work_ = true;
  std::optional<graph::MissingKernels> missing;
  {
    const Gpu::Access access(gpu_);
    Split split(*this, access, graph);
    missing = executor_.run_if_loaded(split, access.repacked());
  }
  if (missing) {
    executor_.load(*missing);  // without the lock, so that other contexts go on meanwhile
    const Gpu::Access access(gpu_);
    Split split(*this, access, graph);
    executor_.run(split, access.repacked());
  }
  if (gpu_.switches.yields_cores) gpu_.warmer.note_graph();
}

}  // namespace kiln::ggml
