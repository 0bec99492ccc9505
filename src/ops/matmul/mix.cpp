#include "ops/matmul/mix.hpp"

#include <algorithm>

#include "ops/matmul/family.hpp"
#include "ops/matmul/plan.hpp"
#include "ops/matmul/tuning.hpp"
#include "ops/recorded.hpp"

namespace kiln::ops {
namespace {

using text::cat;

std::vector<GroupShape> parts_of(const Mix& mix, Method::Kind kind, const Profile& profile) {
  const auto [family, math, feed] = kind;
  std::vector<GroupShape> parts;
  for (const Format format : mix.formats) {
    const std::vector<Method> methods = family_of(family).methods(math, {format, mix.size}, profile);
    parts.push_back({*std::ranges::find(methods, feed, &Method::feed), &quant::info_of(format), {}});
  }
  return parts;
}

bool is_two_formats(const Mix& mix, Method::Kind kind) {
  return mix.sharing == Sharing::gated && std::get<Method::Family>(kind) != Method::Family::vector;
}

bool have_same_pieces(Format a, Format b) { return quant::info_of(a).strip.piece == quant::info_of(b).strip.piece; }

jit::Rung rung_of(const Mix& mix, Method::Kind kind, const Profile& profile) {
  const std::vector<GroupShape> parts = parts_of(mix, kind, profile);
  if (is_two_formats(mix, kind)) {
    const TwoFormats both(mix.formats[1], mix.formats[0]);
    return both.rung(both.method(parts[1].method, parts[0].method));
  }
  return {.name = parts[0].method.name(),
          .precision = math_of(parts[0].method).precision,
          .kernels = {family_of(parts[0].method.family).mixed_kernel(parts, mix.sharing)},
          .specialised = true};
}

bool can_mix(const Mix& mix, const Method& method) {
  if (!family_of(method.family).mixes_formats() || size_for(method.shape.tokens) != mix.size) return false;
  if (method.family == Method::Family::vector) return true;
  if (mix.size == Bucket::Size::one) return false;
  return mix.sharing == Sharing::blocks || (method.in_halves() && have_same_pieces(mix.formats[0], mix.formats[1]));
}

struct MixKernels {
  jit::Choice choice;
  std::unique_ptr<const TwoFormats> both{};
  std::optional<MatmulKernels> of_both{};

  [[nodiscard]] bool is_general() const { return choice.plan.name == Mix::general_rung; }
};

struct MixKey {
  Mix mix;
  Method::Kind kind;

  [[nodiscard]] jit::Ladder ladder(const Profile& profile) const { return mix.ladder(kind, profile); }

  [[nodiscard]] MixKernels load(jit::Engine& engine, jit::Choice choice) const {
    MixKernels kernels{std::move(choice)};
    if (kernels.is_general() || !is_two_formats(mix, kind)) return kernels;
    const std::vector<GroupShape> parts = parts_of(mix, kind, engine.profile());
    kernels.both = std::make_unique<TwoFormats>(mix.formats[1], mix.formats[0]);
    kernels.of_both.emplace(
        MatmulKernels{kernels.both->method(parts[1].method, parts[0].method), kernels.both->info(), kernels.choice});
    return kernels;
  }

  auto operator<=>(const MixKey&) const = default;
};

jit::Ladder ladder_of(const Mix& mix, std::vector<jit::Rung> rungs) {
  constexpr std::array kinds{"", "gated ", "summed "};
  std::vector<std::string_view> names(mix.formats.size());
  std::ranges::transform(mix.formats, names.begin(), [](Format format) { return name(format); });
  std::string subject = cat(kinds.at(static_cast<std::size_t>(mix.sharing)), "matmul of ", tokens_text(mix.size),
                            " in ", text::join(names, " and "));
  for (jit::Rung& rung : rungs) rung.kernels[0].name = subject;
  rungs.push_back({.name = std::string(Mix::general_rung)});
  return {.subject = std::move(subject),
          .rungs = std::move(rungs),
          .problem = mix.problem(),
          .key = mix,
          .turn = urgency_rank(mix.size) / 2};  // they take twice as long as the others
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
    if (can_mix(*this, method) && serves_all(method) &&
        family_of(method.family).why_unfit(method, {formats[0], size}, profile).empty())
      rungs.push_back(rung_of(*this, method.kind(), profile));
  }
  return ladder_of(*this, std::move(rungs));
}

const jit::Choice* Mix::kernel(Planner& planner, Method::Kind kind) const {
  const MixKernels& kernels = planner.choose(MixKey{*this, kind});
  return kernels.is_general() ? nullptr : &kernels.choice;
}

const MatmulKernels* Mix::gated_kernels(Planner& planner, Method::Kind kind) const {
  if (!can_mix(*this, parts_of(*this, kind, planner.profile()).front().method)) return nullptr;
  const std::optional<MatmulKernels>& kernels = planner.choose(MixKey{*this, kind}).of_both;
  return kernels ? &*kernels : nullptr;
}

jit::Problem Mix::problem() const {
  jit::Problem problem{"mixed_matmul", {{"sharing", static_cast<int>(sharing)}, {"formats", formats.size()}}};
  for (std::size_t i = 0; i < formats.size(); ++i) problem.values[cat("format ", i)] = static_cast<int>(formats[i]);
  return problem;
}

std::vector<jit::Ladder> mix_ladders(const jit::Problem& problem, const Profile& profile) {
  using Size = Bucket::Size;
  const auto sharing = static_cast<Sharing>(recorded_value(problem, "sharing", 0, static_cast<int>(Sharing::summed)));
  const int least = sharing == Sharing::summed ? 1 : 2,
            most = sharing == Sharing::blocks ? gpu::Products::kMost : least;
  std::vector<Format> formats;
  while (std::ssize(formats) < recorded_value(problem, "formats", least, most))
    formats.push_back(static_cast<Format>(recorded_value(problem, cat("format ", formats.size()))));
  std::vector ladders{Mix{formats, sharing, Size::one}.ladder(profile)};

  // With more tokens, neighbours share a launch only if they read x in the same form.
  const auto first = std::ranges::adjacent_find(formats, have_same_pieces);
  const std::vector alike(
      first, std::find_if_not(first, formats.end(), [&](Format other) { return have_same_pieces(*first, other); }));
  for (const Size size : {Size::few, Size::tile16, Size::tile32, Size::tile64}) {
    if (!alike.empty() && Bucket{.size = size}.tokens() <= tuning::most_mixed_tokens)
      ladders.push_back(Mix{alike, sharing, size}.ladder(profile));
  }
  return ladders;
}

}  // namespace kiln::ops
