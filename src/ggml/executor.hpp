#pragma once

#include <list>

#include "cache/key.hpp"
#include "ggml/cpu.hpp"
#include "ggml/prepare.hpp"

namespace kiln::ggml {

/// Runs graphs on a stream of its own. It remembers their steps, and replays a CUDA graph for those that recur.
class Executor {
 public:
  explicit Executor(Card& card);
  ~Executor();
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;

  [[nodiscard]] Card& card() const { return card_; }
  [[nodiscard]] Stream stream() const { return stream_.get(); }
  [[nodiscard]] const cuda::Event& mark() const { return mark_; }  ///< for other streams to wait for
  void synchronize() const { stream_.synchronize(); }

  void run(const abi::Graph& graph);

 private:
  struct Known {
    cache::Key key;
    std::uint64_t identity = 0;
    std::vector<Segment> segments;
    std::vector<std::optional<cuda::Graph>> replays;  ///< one for each segment
    int runs = 0;

    [[nodiscard]] std::size_t size() const;  ///< in steps
  };

  Known& recall(const Card::Access& access, const abi::Graph& graph);
  void learn(const Card::Access& access, const abi::Graph& graph, const cache::Key& key);
  void launch_steps(const Segment& segment) const;
  [[nodiscard]] std::optional<cuda::Graph> capture(const Segment& segment) const;

  Card& card_;
  cuda::OwnedStream stream_;
  cuda::Event mark_;
  cuda::Memory spare_;
  std::optional<Cpu> cpu_;
  std::list<Known> known_;  ///< the latest first
  std::uint64_t epoch_ = 0;
};

}  // namespace kiln::ggml
