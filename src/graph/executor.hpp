#pragma once

#include <list>

#include "cache/key.hpp"
#include "graph/arrivals.hpp"
#include "graph/prepare.hpp"
#include "graph/warmer.hpp"
#include "ops/planner.hpp"

namespace kiln::graph {

/// A graph in its host's terms.
class HostGraph {
 public:
  /// If not 0, it changes whenever the graph does, which spares working out the key.
  [[nodiscard]] virtual std::uint64_t identity() const = 0;

  /// A hash of everything that prepare() reads.
  [[nodiscard]] virtual cache::Key key() const = 0;
  [[nodiscard]] virtual std::vector<Segment> prepare(bool may_fuse) = 0;

  /// What is put on the stream after this may read the graph's inputs.
  virtual void await_inputs() = 0;

  /// Does a Segment::host_step, in the stream's order.
  virtual void run_on_host(int step) = 0;

 protected:
  ~HostGraph() = default;
};

struct MissingKernels {
  std::vector<ops::DryRun::Wanted> wanted;
  std::vector<jit::Problem> problems;  ///< of the graph's steps
};

/// Runs graphs on a stream of its own. It remembers their steps, and replays a CUDA graph for those that recur.
/// It takes its scratch memory at once, so that a host which then asks what is free is not misled.
class Executor {
 public:
  Executor(const Device& device, Warmer& warmer, bool captures);
  ~Executor();
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;

  [[nodiscard]] Stream stream() const { return stream_.get(); }
  [[nodiscard]] Arrivals& arrivals() { return arrivals_; }  ///< run() and synchronize() await them
  void synchronize();

  /// A context must be current, and nobody else may use `repacked` meanwhile.
  void run(HostGraph& graph, const RepackedTensors& repacked) { run(recall(graph, repacked), graph); }

  /// As run(), unless the graph is new and lacks kernels. Then nothing runs, and the caller can load() them without
  /// holding up other threads.
  [[nodiscard]] std::optional<MissingKernels> run_if_loaded(HostGraph& graph, const RepackedTensors& repacked);
  void load(const MissingKernels& missing) const;

 private:
  struct Known {
    cache::Key key;
    std::uint64_t identity = 0;
    std::vector<Segment> segments;
    std::vector<std::optional<cuda::Graph>> replays;  ///< one for each segment
    int runs = 0;

    [[nodiscard]] std::size_t size() const;  ///< in steps
  };

  Known& recall(HostGraph& graph, const RepackedTensors& repacked);
  void grow_spare(std::size_t bytes);
  /// With the spare memory that they need. Fusion needs most of that, so it is given up where the GPU is full.
  [[nodiscard]] std::vector<Segment> prepare(HostGraph& graph);
  void learn(HostGraph& graph, const RepackedTensors& repacked, const cache::Key& key);
  void run(Known& known, HostGraph& graph);
  [[nodiscard]] std::optional<MissingKernels> missing_kernels(const Known& known) const;
  /// False if a step has waited for the stream. Each step awaits the arrivals that it touches.
  bool launch(const Program& program);
  [[nodiscard]] std::optional<cuda::Graph> capture(const Program& program);

  std::shared_ptr<jit::Engine> engine_;
  Warmer& warmer_;
  bool captures_;
  cuda::OwnedStream stream_;
  Arrivals arrivals_;
  cuda::Memory spare_;
  std::size_t refused_spare_bytes_ = SIZE_MAX;
  std::list<Known> known_;  ///< the latest first
  std::uint64_t epoch_ = 0;
  int complete_in_a_row_ = 0;  ///< new graphs of a model's size that lacked no kernel
};

}  // namespace kiln::graph
