#!/usr/bin/env python3
"""Writes kernels-src/quant/codebooks from the values in the gguf package, in the form that codebook.cuh reads."""

import textwrap
from pathlib import Path

from gguf import quants

FOLDER = Path(__file__).resolve().parent.parent / "kernels-src" / "quant" / "codebooks"
FORMATS = (quants.IQ1_S, quants.IQ2_XXS, quants.IQ2_XS, quants.IQ2_S, quants.IQ3_XXS, quants.IQ3_S)
BYTE_OF_WEIGHT = (0, 2, 1, 3)
BIAS = 128

HEADER = """\
// Written by scripts/write_codebooks.py. The values are part of the {name} format, which ggml's authors designed.
#pragma once

#include "arch/base.cuh"

namespace kiln::gpu {{

// clang-format off
constexpr u32 kCodebookOf{symbol}[{count}] = {{
{entries}
}};
// clang-format on

}}  // namespace kiln::gpu
"""


def packed(entry: list[int], magnitudes: tuple[int, ...]) -> int:
    """Four weights are a byte each. Eight are a nibble each, which numbers one of the format's magnitudes."""
    if len(entry) == 4:
        return sum((BIAS + value) << 8 * BYTE_OF_WEIGHT[i] for i, value in enumerate(entry))
    return sum(magnitudes.index(value) << 4 * (i // 4 * 4 + BYTE_OF_WEIGHT[i % 4]) for i, value in enumerate(entry))


def main() -> None:
    for format in FORMATS:
        format.init_grid()  # type: ignore[no-untyped-call]
        assert format.grid is not None
        entries = format.grid.reshape(format.grid_shape).astype(int).tolist()
        words = " ".join(f"0x{packed(entry, format.grid_map):08x}," for entry in entries)
        name = format.qtype.name
        text = HEADER.format(
            name=name,
            symbol=name.title().replace("_", ""),
            count=len(entries),
            entries=textwrap.fill(words, 120, initial_indent="    ", subsequent_indent="    "),
        )
        (FOLDER / f"{name.lower()}.cuh").write_text(text, "utf-8")


if __name__ == "__main__":
    main()
