// Which kernels an attention gets. Pure functions.
#pragma once

#include <variant>
#include <vector>

#include "attention/layout.cuh"
#include "jit/ladder.hpp"
#include "kiln/attention.hpp"

namespace kiln::ops {

/// Queries times the heads of a group, in the classes that have kernels of their own.
enum class AttentionRows { of_one_token, few, many };

/// All that the choice of kernels depends on. The number of keys is not part of it.
struct AttentionKind {
  Format key_format = Format::f16;
  Format value_format = Format::f16;
  int size = 0;  ///< the padded head size
  AttentionRows rows = AttentionRows::many;
  int shorter_values = 0;                                 ///< the padded size of the values, if that is less
  gpu::attention::Form form = gpu::attention::Form::any;  ///< another only if takes_forms()

  auto operator<=>(const AttentionKind&) const = default;
};

int value_size(const AttentionKind& kind);  ///< padded

/// Whether a direct kernel can be generated for it.
bool takes_forms(const AttentionKind& kind);

/// The shape must have been checked.
AttentionKind kind_of(const AttentionShape& shape);

using AttentionLayout =
    std::variant<gpu::attention::TileLayout, gpu::attention::DirectLayout, gpu::attention::SplitLayout,
                 gpu::attention::SlicedLayout, gpu::attention::PortableLayout>;

struct AttentionLadder {
  jit::Ladder ladder;
  std::vector<AttentionLayout> layouts;  ///< one for each rung
};

/// With shorter values or a form, specialised rungs come first. The general ones follow, and pad the values.
AttentionLadder attention_ladder(const Profile& profile, const AttentionKind& kind);

/// Every ladder that a KV cache can need. A head size of 0 stands for all, and one that is too large needs none.
std::vector<jit::Ladder> attention_ladders(const Profile& profile, Format key_format, Format value_format,
                                           int head_size, int shorter_values = 0);

/// What KILN_RECORD stores, from which attention_ladders() is called again.
jit::Problem attention_problem(Format key_format, Format value_format, int head_size, int shorter_values = 0);

/// The same for the one ladder of a kind with a form.
jit::Problem form_problem(const AttentionKind& kind);
jit::Ladder form_ladder(const jit::Problem& problem, const Profile& profile);

}  // namespace kiln::ops
