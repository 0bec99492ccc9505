// The launches of the families for many tokens: the passes that sort and pack x, and the products.
#pragma once

#include <span>

#include "ops/matmul/group.hpp"

namespace kiln::ops {

/// One launch of a product kernel.
struct TileLaunch {
  const jit::Choice& choice;
  Group group;
  TilePlan plan;
};

/// As one product whose parts are padded to whole panels.
[[nodiscard]] Extent joint_extent(const Group& group);

[[nodiscard]] TileLaunch general_launch(const Group& group, const Profile& share);

/// They all read x in the same form, so it is packed once, unless the launch before has left it so.
void launch_tiles(Planner& planner, std::span<const TileLaunch> launches);

}  // namespace kiln::ops
