#include "ops/matmul/mix.hpp"

#include <algorithm>

#include "ops/matmul/family.hpp"
#include "ops/matmul/plan.hpp"
#include "ops/matmul/tuning.hpp"
#include "ops/recorded.hpp"

namespace kiln::ops {
namespace {

using text::cat;

jit::Rung rung_of(const Mix& mix, Method::Kind kind, const Profile& profile) {
  const auto [family, math, feed] = kind;
  std::vector<GroupShape> parts;
  for (const Format format : mix.formats) {
    const std::vector<Method> methods = family_of(family).methods(math, {format, mix.size}, profile);
    parts.push_back({*std::ranges::find(methods, feed, &Method::feed), &quant::info_of(format), {}});
  }
  return {.name = parts[0].method.name(),
          .precision = math_of(parts[0].method).precision,
          .kernels = {family_of(family).mixed_kernel(parts, mix.sharing)},
          .specialised = true};
}

jit::Ladder ladder_of(const Mix& mix, std::vector<jit::Rung> rungs) {
  const bool gated = mix.sharing == Sharing::warps;
  std::vector<std::string_view> names(mix.formats.size());
  std::ranges::transform(mix.formats, names.begin(), [](Format format) { return name(format); });
  std::string subject =
      cat(gated ? "gated " : "", "matmul of ", tokens_text(mix.size), " in ", text::join(names, " and "));
  for (jit::Rung& rung : rungs) rung.kernels[0].name = subject;
  rungs.push_back({.name = std::string(Mix::general_rung)});
  return {.subject = std::move(subject), .rungs = std::move(rungs), .problem = mix.problem(), .key = mix};
}

}  // namespace

jit::Ladder Mix::ladder(Method::Kind kind, const Profile& profile) const {
  return ladder_of(*this, {rung_of(*this, kind, profile)});
}

jit::Ladder Mix::ladder(const Profile& profile) const {
  const auto serves_all = [&](const Method& method) {
    return std::ranges::all_of(formats, [&](Format format) {
      return std::ranges::count(methods_for({format, size}, profile), method.kind(), &Method::kind) > 0;
    });
  };
  // The first rung that this GPU can run is the one that goes with its kernels for single formats.
  std::vector<jit::Rung> rungs;
  for (const Method& method : methods_for({formats[0], size}, profile)) {
    const Family& family = family_of(method.family);
    const bool shares_so =
        (sharing == Sharing::blocks && size != Bucket::Size::one) || method.family == Method::Family::vector;
    if (family.mixes_formats() && shares_so && size_for(method.shape.tokens) == size && serves_all(method) &&
        family.why_unfit(method, {formats[0], size}, profile).empty())
      rungs.push_back(rung_of(*this, method.kind(), profile));
  }
  return ladder_of(*this, std::move(rungs));
}

jit::Problem Mix::problem() const {
  jit::Problem problem{"mixed_matmul", {{"gated", sharing == Sharing::warps}, {"formats", formats.size()}}};
  for (std::size_t i = 0; i < formats.size(); ++i) problem.values[cat("format ", i)] = static_cast<int>(formats[i]);
  return problem;
}

std::vector<jit::Ladder> mix_ladders(const jit::Problem& problem, const Profile& profile) {
  using Size = Bucket::Size;
  const bool gated = recorded_value(problem, "gated", 0, 1) != 0;
  std::vector<Format> formats;
  while (std::ssize(formats) < recorded_value(problem, "formats", 2, gated ? 2 : gpu::Products::kMost))
    formats.push_back(static_cast<Format>(recorded_value(problem, cat("format ", formats.size()))));
  std::vector ladders{Mix{formats, gated ? Sharing::warps : Sharing::blocks, Size::one}.ladder(profile)};
  if (gated) return ladders;

  // With more tokens, neighbours share a launch only if they read x in the same form.
  const auto has_same_pieces = [](Format a, Format b) {
    return quant::info_of(a).strip.piece == quant::info_of(b).strip.piece;
  };
  const auto first = std::ranges::adjacent_find(formats, has_same_pieces);
  const std::vector alike(
      first, std::find_if_not(first, formats.end(), [&](Format other) { return has_same_pieces(*first, other); }));
  for (const Size size : {Size::few, Size::tile16, Size::tile32, Size::tile64}) {
    if (!alike.empty() && Bucket{.size = size}.tokens() <= tuning::most_mixed_tokens)
      ladders.push_back(Mix{alike, Sharing::blocks, size}.ladder(profile));
  }
  return ladders;
}

}  // namespace kiln::ops
