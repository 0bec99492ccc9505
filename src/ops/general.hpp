// The general kernels that depend on no format, as their files declare them (see gpu::view::GeneralKernel).
#pragma once

#include <compare>
#include <string_view>
#include <vector>

#include "jit/ladder.hpp"
#include "kiln/format.hpp"
#include "ops/operation.hpp"

namespace kiln::ops {

struct GeneralKey {
  std::string_view entry;

  [[nodiscard]] jit::Ladder ladder(const Profile& profile) const;
  auto operator<=>(const GeneralKey&) const = default;
};

[[nodiscard]] std::vector<jit::Ladder> general_ladders(const jit::Problem& problem = general_problem());

/// A kernel of namespace gpu::view. `definitions` is source text that `entry` may name.
[[nodiscard]] Candidate view_kernel(std::initializer_list<std::string_view> headers, std::string entry,
                                    std::string_view definitions = {});

/// `function<the format's type, further arguments>`.
[[nodiscard]] Candidate format_kernel(std::string_view header, std::string_view function, Format format,
                                      std::string_view further = "");

/// Turing's tensor cores, and what this GPU has beyond them.
[[nodiscard]] std::vector<Feature> mma_needs(const Profile& profile);

[[nodiscard]] jit::Ladder only_rung(const std::string& name, Candidate kernel, jit::Problem problem);

}  // namespace kiln::ops
