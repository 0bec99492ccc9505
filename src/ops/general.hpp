// The general kernels that depend on no format, as their files declare them (see gpu::view::GeneralKernel).
#pragma once

#include <compare>
#include <string_view>
#include <vector>

#include "jit/ladder.hpp"
#include "kiln/format.hpp"

namespace kiln::ops {

struct GeneralKey {
  std::string_view entry;

  [[nodiscard]] jit::Ladder ladder(const Profile& profile) const;
  auto operator<=>(const GeneralKey&) const = default;
};

[[nodiscard]] std::vector<jit::Ladder> general_ladders();

/// A kernel of namespace gpu::view. `definitions` is source text that `entry` may name.
[[nodiscard]] Candidate view_kernel(std::initializer_list<std::string_view> headers, std::string entry,
                                    std::string_view definitions = {});

/// `function<the format's type, further arguments>`.
[[nodiscard]] Candidate format_kernel(std::string_view header, std::string_view function, Format format,
                                      std::string_view further = "");

[[nodiscard]] jit::Ladder only_rung(const std::string& name, Candidate kernel, jit::Problem problem);

}  // namespace kiln::ops
