#include "cli/model_weights.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "cli/console.hpp"
#include "gguf/type.hpp"

namespace kiln::cli {
namespace {

bool is_matrix(const gguf::Tensor& tensor) {
  const auto [columns, rows, matrices, batches] = tensor.extents;
  return columns > 1 && rows > 1 && matrices > 0 && batches == 1 && !tensor.name.ends_with(".bias");
}

bool is_supported(std::uint32_t type) {
  const auto all = formats();
  return std::any_of(all.begin(), all.end(), [&](Format format) { return static_cast<std::uint32_t>(format) == type; });
}

ModelWeights::Tensor describe(const gguf::Tensor& tensor, std::int64_t experts_used) {
  const auto [columns, rows, matrices, batches] = tensor.extents;
  const WeightsShape one{.format = static_cast<Format>(tensor.type), .rows = rows, .columns = columns};
  if (matrices == 1 || experts_used < 1 || experts_used > matrices ||
      tensor.name.find("_exps") == std::string_view::npos) {
    return {tensor.name, one, tensor.bytes.first(tensor.bytes.size() / matrices)};
  }
  return {tensor.name, {one.format, rows, columns, matrices}, tensor.bytes, static_cast<int>(experts_used)};
}

}  // namespace

ModelWeights find_weights(const gguf::Model& model, std::string_view file) {
  const auto experts_used = model.parameter("expert_used_count").value_or(0);
  ModelWeights weights;
  std::set<std::tuple<Format, std::int64_t, std::int64_t, std::int64_t>> seen;
  std::map<std::uint32_t, std::size_t> lacking;
  for (const gguf::Tensor& tensor : model.tensors()) {
    if (!is_matrix(tensor)) continue;
    if (!is_supported(tensor.type)) {
      ++lacking[tensor.type];
      continue;
    }
    const auto found = describe(tensor, experts_used);
    const auto [format, rows, columns, matrices] = found.shape;
    if (seen.emplace(format, rows, columns, matrices).second) weights.distinct.push_back(found);
  }
  for (const auto& [type, count] : lacking) {
    weights.skipped_types.push_back(gguf::type_name(type));
    warn(text::cat("skipped ", count_of(count, "tensor"), " of ", file, ": kiln has no kernels for ",
                   weights.skipped_types.back()));
  }
  if (weights.distinct.empty()) {
    throw Error(ErrorCode::bad_file, text::cat(file,
                                               " has no weight matrix in a format that kiln has; quantise the "
                                               "model to one such as Q4_K_M"));
  }
  return weights;
}

}  // namespace kiln::cli
