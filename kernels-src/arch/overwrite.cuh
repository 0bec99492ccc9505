#pragma once

#include "arch/base.cuh"

namespace kiln::gpu {

// A predicated move. For a selection the assembler takes a second register, and so doubles a tile of wgmma's sums.
KILN_INLINE void overwrite_if(bool condition, float& value, float replacement) {
  asm("{.reg .pred p; setp.ne.u32 p, %1, 0; @p mov.f32 %0, %2;}" : "+f"(value) : "r"(u32{condition}), "f"(replacement));
}

}  // namespace kiln::gpu
