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
  jit::Problem problem{"mixed_matmul", {{"gated", gated}, {"formats", mix.formats.size()}}};
  if (mix.size != Bucket::Size::one) problem.values["tokens"] = Bucket{.size = mix.size}.tokens();
  std::vector<std::string_view> names;
  for (const Format format : mix.formats) {
    problem.values[cat("format ", names.size())] = static_cast<int>(format);
    names.push_back(name(format));
  }
  std::string subject =
      cat(gated ? "gated " : "", "matmul of ", tokens_text(mix.size), " in ", text::join(names, " and "));
  for (jit::Rung& rung : rungs) rung.kernels[0].name = subject;
  rungs.push_back({.name = std::string(Mix::general_rung)});
  return {.subject = std::move(subject), .rungs = std::move(rungs), .problem = std::move(problem), .key = mix};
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
    const bool shares_so = sharing == Sharing::blocks || method.family == Method::Family::vector;
    if (family.mixes_formats() && shares_so && size_for(method.shape.tokens) == size && serves_all(method) &&
        family.why_unfit(method, {formats[0], size}, profile).empty())
      rungs.push_back(rung_of(*this, method.kind(), profile));
  }
  return ladder_of(*this, std::move(rungs));
}

Mix Mix::recorded(const jit::Problem& problem) {
  const bool gated = recorded_value(problem, "gated", 0, 1) != 0;
  const auto tokens = problem.values.contains("tokens")
                          ? recorded_value(problem, "tokens", 1, gated ? 1 : tuning::most_mixed_tokens)
                          : 1;
  Mix mix{{}, gated ? Sharing::warps : Sharing::blocks, size_for(tokens)};
  while (std::ssize(mix.formats) < recorded_value(problem, "formats", 2, gated ? 2 : gpu::Products::kMost)) {
    mix.formats.push_back(static_cast<Format>(recorded_value(problem, cat("format ", mix.formats.size()))));
    if (gated && quant::info_of(mix.formats.back()).is_float())
      throw Error(ErrorCode::bad_file, "a recorded mixed_matmul has weights that are floats; record again");
  }
  return mix;
}

}  // namespace kiln::ops
