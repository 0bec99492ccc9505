#include "cli/bench_table.hpp"

#include "cli/profile_file.hpp"
#include "measure/cublas_bench.hpp"
#include "measure/timing.hpp"

namespace kiln::cli {
namespace {

void print_row(const Console& console, const std::array<std::string, 9>& cells, std::string_view rung) {
  constexpr std::array<std::size_t, 9> widths{8, 10, 7, 9, 7, 11, 9, 8, 6};
  std::string row;
  for (std::size_t i = 0; i < cells.size(); ++i) row += pad_left(' ' + cells[i], widths[i]);
  console.line(row, "  ", rung);
}

std::string percent(double share, int decimals) { return fixed(100 * share, decimals) + '%'; }

}  // namespace

BenchTable::BenchTable(const measure::Gpu& gpu, const Console& console, bool with_cublas)
    : gpu_(gpu), console_(console), with_cublas_(with_cublas), bandwidth_(measure::read_bandwidth(gpu)) {
  console_.line(gpu.device().profile().name, " reads ", fixed(bandwidth_ / 1e9, 0),
                " GB/s, which is the memory limit.");
  print_row(console_, {"tokens", "us", "GB/s", "TFLOP/s", "limit", "cuBLAS us", "error", "worst", "class"}, "rung");
}

void BenchTable::begin(const ModelWeights::Tensor& tensor, double load_microseconds) {
  tensor_ = tensor;
  load_microseconds_ = load_microseconds;
  const WeightsShape& shape = tensor.shape;
  console_.line(name(shape.format), ' ', shape.rows, 'x', shape.columns,
                tensor.experts_used > 0 ? text::cat(", ", tensor.experts_used, " of ", shape.matrices, " experts") : "",
                tensor.name.empty() ? "" : ", ", tensor.name,
                " (upload and repack, once: ", fixed(load_microseconds / 1e3, 2), " ms)");
}

std::optional<double> BenchTable::cublas_microseconds(int tokens) {
  if (!with_cublas_ || tensor_.experts_used > 0) return std::nullopt;
  const auto [entry, is_new] = cublas_times_.try_emplace({tensor_.shape.rows, tensor_.shape.columns, tokens});
  if (is_new) entry->second = measure::time_cublas(gpu_, tensor_.shape.rows, tensor_.shape.columns, tokens);
  return entry->second;
}

void BenchTable::add(int tokens, const measure::MatmulResult& result) {
  const double bytes_a_second = result.weight_bytes / result.microseconds * 1e6;
  const double teraflops = result.operations / result.microseconds / 1e6;
  const auto cublas = cublas_microseconds(tokens);
  if (!result.correct) ++wrong_;

  print_row(
      console_,
      {std::to_string(tokens), fixed(result.microseconds, 2), fixed(bytes_a_second / 1e9, 0), fixed(teraflops, 1),
       percent(bytes_a_second / bandwidth_, 0), cublas ? fixed(*cublas, 2) : "-", scientific(result.deviation.squared),
       percent(result.deviation.worst, 2), std::string(name(result.plan.precision))},
      text::cat(result.plan.name, result.correct ? "" : "  WRONG"));
  cases_.emplace_back(Json::Object{{"operation", "matmul"},
                                   {"tensor", tensor_.name.empty() ? Json() : Json(tensor_.name)},
                                   {"type", name(tensor_.shape.format)},
                                   {"n", tensor_.shape.rows},
                                   {"k", tensor_.shape.columns},
                                   {"m", tokens},
                                   {"experts", tensor_.experts_used > 0 ? tensor_.shape.matrices : 0},
                                   {"used", tensor_.experts_used},
                                   {"target", result.plan.target},
                                   {"rung", result.plan.name},
                                   {"precision", name(result.plan.precision)},
                                   {"microseconds", result.microseconds},
                                   {"gb_per_second", bytes_a_second / 1e9},
                                   {"tflops", teraflops},
                                   {"memory_limit_share", bytes_a_second / bandwidth_},
                                   {"cublas_microseconds", cublas},
                                   {"load_microseconds", load_microseconds_},
                                   {"error", result.deviation.squared},
                                   {"worst_error", result.deviation.worst},
                                   {"correct", result.correct}});
}

Outcome BenchTable::outcome(Json::Object document) const {
  document.insert(
      document.begin(),
      {{"gpu", to_json(gpu_.device().profile())}, {"memory_gb_per_second", bandwidth_ / 1e9}, {"cases", cases_}});
  if (wrong_ == 0) return {std::move(document)};
  complain(text::cat(wrong_, " of ", count_of(cases_.size(), "result"),
                     " fell outside the rung's precision class; please report this, with the output of `kiln doctor`"));
  return {std::move(document), Status::failed};
}

}  // namespace kiln::cli
