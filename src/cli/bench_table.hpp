#pragma once

#include <array>
#include <map>
#include <optional>

#include "cli/command.hpp"
#include "cli/model_weights.hpp"
#include "measure/matmul_bench.hpp"

namespace kiln::cli {

/// Prints products' results as they come, beside their yardsticks, and collects them for --json.
class BenchTable {
 public:
  BenchTable(const measure::Gpu& gpu, const Console& console, bool with_cublas);

  void begin(const ModelWeights::Tensor& tensor, double load_microseconds);
  /// A result for the tensor last begun.
  void add(int tokens, const measure::MatmulResult& result);

  /// Adds the results to `document`. It has failed if any was outside its precision class.
  [[nodiscard]] Outcome outcome(Json::Object document) const;

 private:
  std::optional<double> cublas_microseconds(int tokens);

  measure::Gpu gpu_;
  Console console_;
  bool with_cublas_;
  double bandwidth_;
  std::map<std::array<std::int64_t, 3>, std::optional<double>> cublas_times_;
  ModelWeights::Tensor tensor_;
  double load_microseconds_ = 0;
  Json::Array cases_;
  std::size_t wrong_ = 0;
};

}  // namespace kiln::cli
