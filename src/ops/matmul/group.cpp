#include "ops/matmul/group.hpp"

#include <algorithm>
#include <utility>

#include "ops/matmul/plan.hpp"
#include "ops/matmul/tuning.hpp"
#include "ops/recorded.hpp"

namespace kiln::ops {
namespace {

using text::cat;
using Size = Bucket::Size;

auto kind_of(const Method& method) { return std::tuple(method.family, method.math, method.feed); }

/// The kernel for two or three formats.
struct MixKey {
  std::vector<Format> formats;
  Sharing sharing;
  Size size;
  std::tuple<Method::Family, Method::Math, Method::Feed> kind;

  [[nodiscard]] jit::Ladder ladder(const Profile& profile) const {
    const auto [family, math, feed] = kind;
    std::vector<GroupShape> parts;
    std::vector<std::string_view> names;
    jit::Problem problem{"mixed_matmul", {{"gated", sharing == Sharing::warps}, {"formats", formats.size()}}};
    if (size != Size::one) problem.values["tokens"] = Bucket{.size = size}.tokens();
    for (const Format format : formats) {
      const std::vector<Method> methods = family_of(family).methods(math, {format, size}, profile);
      problem.values[cat("format ", parts.size())] = static_cast<int>(format);
      parts.push_back({*std::ranges::find(methods, feed, &Method::feed), &quant::info_of(format), {}});
      names.push_back(name(format));
    }
    return generated_ladder(cat(sharing == Sharing::warps ? "gated " : "", "matmul of ", tokens_text(size), " in ",
                                text::join(names, " and ")),
                            family_of(family).mixed_kernel(parts, sharing), std::move(problem));
  }

  auto operator<=>(const MixKey&) const = default;
};

}  // namespace

bool Group::has_room_for(const MatmulKernels& kernels) const {
  return size_ == 0 || (size_ < kernels_.size() && kind_of(kernels.method) == kind_of(kernels_[0]->method));
}

void Group::add(const MatmulKernels& kernels, const gpu::Product& product) {
  kernels_.at(size_) = &kernels;
  products_.parts[size_++] = product;
}

bool Group::is_mixed() const { return std::cmp_less(std::ranges::count(kernels_, kernels_[0]), size_); }

std::vector<GroupShape> Group::shapes() const {
  std::vector<GroupShape> all;
  all.reserve(size_);
  for (std::size_t i = 0; i < size_; ++i) all.push_back({kernels(i).method, &kernels(i).format, extent_of(product(i))});
  return all;
}

template <class Property>
std::vector<Group> Group::by(const Property& property) const {
  std::vector<Group> runs;
  for (std::size_t i = 0; i < size_; ++i) {
    if (i == 0 || property(kernels(i)) != property(kernels(i - 1))) runs.emplace_back();
    runs.back().add(kernels(i), product(i));
  }
  return runs;
}

std::vector<Group> Group::by_kernels() const {
  return by([](const MatmulKernels& own) { return &own; });
}

std::vector<Group> Group::by_pieces() const {
  return by([](const MatmulKernels& own) { return own.format.strip.piece; });
}

const jit::Choice* Group::mixed_kernel(Planner& planner, Sharing sharing) const {
  MixKey key{{}, sharing, size_for(kernels().method.shape.tokens), kind_of(kernels().method)};
  for (const Group& run : by_kernels()) key.formats.push_back(run.kernels().format.format);
  if (std::ranges::adjacent_find(key.formats) != key.formats.end()) return nullptr;
  const jit::Choice& choice = planner.choose(key);
  return is_generated(choice) ? &choice : nullptr;
}

gpu::Products with_early_routing(const Planner& planner, gpu::Products products) {
  for (gpu::Product& product : products.parts)
    product.routed_early = product.experts != nullptr && planner.predecessor().routing.experts == product.experts;
  return products;
}

jit::Ladder recorded_mix(const jit::Problem& problem, const Profile& profile) {
  const bool gated = recorded_value(problem, "gated", 0, 1) != 0;
  const auto tokens = problem.values.contains("tokens")
                          ? recorded_value(problem, "tokens", 1, gated ? 1 : tuning::most_mixed_tokens)
                          : 1;
  MixKey key{{}, gated ? Sharing::warps : Sharing::blocks, size_for(tokens), {}};
  while (std::ssize(key.formats) < recorded_value(problem, "formats", 2, gated ? 2 : gpu::Products::kMost)) {
    key.formats.push_back(static_cast<Format>(recorded_value(problem, cat("format ", key.formats.size()))));
    if (gated && quant::info_of(key.formats.back()).is_float())
      throw Error(ErrorCode::bad_file, "a recorded mixed_matmul has weights that are floats; record again");
  }
  const auto serves_all = [&](const Method& method) {
    return std::ranges::all_of(key.formats, [&](Format format) {
      const std::vector<Method> methods = methods_for({format, key.size}, profile);
      return std::ranges::count(methods, kind_of(method), kind_of) > 0;
    });
  };
  // The first rung that this GPU can run is the one that goes with its kernels for single formats.
  jit::Ladder all;
  for (const Method& method : methods_for({key.formats[0], key.size}, profile)) {
    const Family& family = family_of(method.family);
    if (!family.mixes_formats() || (gated && method.family != Method::Family::vector) || !serves_all(method) ||
        !family.why_unfit(method, {key.formats[0], key.size}, profile).empty())
      continue;
    key.kind = kind_of(method);
    jit::Ladder ladder = key.ladder(profile);
    if (!all.rungs.empty()) ladder.rungs.insert(ladder.rungs.begin(), all.rungs.begin(), all.rungs.end() - 1);
    all = std::move(ladder);
  }
  return all;
}

}  // namespace kiln::ops
