"""The table and the picture of what compare.py has timed."""

import math
from dataclasses import dataclass
from xml.sax.saxutils import escape

from svg import document, text

KILN, PEER = "kiln", "ggml-cuda"
LABELS, PLOT, ROW, TOP = 560, 360, 16, 40  # pixels
MOST_RATIO = 4  # the axis runs from its inverse to it


@dataclass(frozen=True)
class Row:
    model: str
    test: str
    speeds: dict[str, float]  # tokens a second by backend; one that failed is missing
    has_peer: bool = True

    @property
    def is_complete(self) -> bool:
        return KILN in self.speeds and (PEER in self.speeds or not self.has_peer)

    @property
    def ratio(self) -> float | None:
        return self.speeds[KILN] / self.speeds[PEER] if KILN in self.speeds and PEER in self.speeds else None


def table(rows: list[Row], backends: list[str]) -> str:
    def figure(speed: float | None) -> str:
        return "fails" if speed is None else f"{speed:,.0f}" if speed >= 100 else f"{speed:.1f}"

    lines = [["Model", "Test", *backends, "Ratio"], ["---"] * (len(backends) + 3)]
    for before, row in zip([None, *rows], rows, strict=False):
        model = "" if before and before.model == row.model else row.model
        ratio = "" if row.ratio is None else f"{row.ratio:.2f}"
        figures = [figure(row.speeds.get(name)) if row.has_peer or name != PEER else "" for name in backends]
        lines.append([model, row.test, *figures, ratio])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def picture(rows: list[Row], card: str) -> str:
    """A bar for each ratio, from 1, on a logarithmic axis."""
    ratios = [(f"{row.model}: {row.test}", row.ratio) for row in rows if row.ratio is not None]
    height = TOP + ROW * len(ratios) + 8

    def x(ratio: float) -> float:
        return LABELS + PLOT / 2 * (1 + max(-1.0, min(1.0, math.log(ratio, MOST_RATIO))))

    parts = [text(x(1), 14, escape(f"kiln's speed over ggml-cuda's, {card}"))]
    for mark in (0.25, 0.5, 1, 2, 4):
        parts += [f'<path d="M{x(mark):.0f} {TOP - 4}V{height}" stroke="#dddddd"/>', text(x(mark), TOP - 8, mark)]
    for index, (label, ratio) in enumerate(ratios):
        y, colour = TOP + ROW * index + ROW / 2, "#0072b2" if ratio >= 1 else "#d55e00"
        parts.append(f'<path d="M{x(1):.0f} {y:.0f}H{x(ratio):.0f}" stroke="{colour}" stroke-width="{ROW - 4}"/>')
        parts.append(text(LABELS - 8, y + 4, escape(label), anchor="end"))
        parts.append(text(x(max(ratio, 1)) + 4, y + 4, f"{ratio:.2f}", colour, "start"))
    return document(LABELS + PLOT + 40, height, parts)
