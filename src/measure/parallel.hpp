#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <functional>
#include <future>
#include <thread>
#include <vector>

namespace kiln::measure {

/// Calls work(first, count) for each piece of [0, total), on all cores. The pieces do not depend on their number.
inline void for_pieces(std::size_t total, std::size_t piece,
                       const std::function<void(std::size_t, std::size_t)>& work) {
  std::atomic<std::size_t> next = 0;
  const auto drain = [&] {
    for (auto first = next.fetch_add(piece); first < total; first = next.fetch_add(piece)) {
      work(first, std::min(piece, total - first));
    }
  };
  const auto threads = std::min<std::size_t>({std::thread::hardware_concurrency(), 16, (total + piece - 1) / piece});
  std::vector<std::future<void>> helpers;
  for (std::size_t i = 1; i < threads; ++i) helpers.push_back(std::async(std::launch::async, drain));
  drain();
  for (auto& helper : helpers) helper.get();
}

}  // namespace kiln::measure
