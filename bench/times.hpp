// What the benchmarks of the host share.
#pragma once

#include <algorithm>
#include <chrono>
#include <vector>

template <class Action>
double microseconds(const Action& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
}

inline double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}
