#!/usr/bin/env python3
"""Reads `kiln bench --json` from standard input, prints a Markdown table of its times, and writes their plot."""

import argparse
import json
import math
import sys
from pathlib import Path
from typing import Any

from svg import document, text

Case = dict[str, Any]
Series = dict[int, float]  # microseconds by tokens

CUBLAS = "cuBLAS f16"
COLOURS = ("#777777", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
WIDTH, HEIGHT, MARGIN = 400, 300, 50


def by_shape(cases: list[Case]) -> dict[str, dict[str, Series]]:
    shapes: dict[str, dict[str, Series]] = {}
    for case in cases:
        series = shapes.setdefault(f"{case['n']}×{case['k']}", {CUBLAS: {}})
        series.setdefault(case["type"].upper(), {})[case["m"]] = case["microseconds"]
        if case["cublas_microseconds"] is not None:
            series[CUBLAS][case["m"]] = case["cublas_microseconds"]
    return shapes


def table(cases: list[Case]) -> str:
    """Up to 8 tokens a time has its share of the memory limit beside it, and from 512 on its share of cuBLAS's speed."""
    rows: dict[str, list[str]] = {}
    for case in cases:
        time, cublas, shape = case["microseconds"], case["cublas_microseconds"], f"{case['n']}×{case['k']}"
        share = case["memory_limit_share"] if case["m"] <= 8 else cublas / time if cublas and case["m"] >= 512 else None
        rows.setdefault(f"{shape} | {case['type'].upper()}", []).append(
            f"{time:.3g}" + (f" ({share:.0%})" if share else "")
        )
    for shape, series in by_shape(cases).items():
        rows[f"{shape} | {CUBLAS}"] = [f"{time:.3g}" for time in series[CUBLAS].values()]
    tokens = list(dict.fromkeys(str(case["m"]) for case in cases))
    lines = [
        ["Shape | Weights", *tokens],
        ["---"] * (len(tokens) + 2),
        *([name, *row] for name, row in rows.items() if row),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def panel(shape: str, series: dict[str, Series]) -> list[str]:
    """Both axes are logarithmic."""
    tokens = sorted({count for times in series.values() for count in times})
    powers = [math.log2(time) for times in series.values() for time in times.values()]
    low, high = math.floor(min(powers)), math.floor(max(powers)) + 1

    def x(count: int) -> float:
        return MARGIN + (WIDTH - 1.5 * MARGIN) * math.log2(count) / math.log2(max(tokens[-1], 2))

    def y(time: float) -> float:
        return HEIGHT - MARGIN - (HEIGHT - 1.5 * MARGIN) * (math.log2(time) - low) / (high - low)

    parts = [text(WIDTH / 2, 16, f"{shape}, µs"), text(WIDTH / 2, HEIGHT - 12, "tokens")]
    parts += [text(x(count), HEIGHT - MARGIN + 16, count) for count in tokens]
    for time in (2**power for power in range(low, high + 1)):
        parts.append(f'<path d="M{MARGIN} {y(time):.0f}H{x(tokens[-1]):.0f}" stroke="#dddddd"/>')
        parts.append(text(MARGIN - 6, y(time) + 4, time, anchor="end"))
    for index, (name, times) in enumerate(series.items()):
        colour = COLOURS[index % len(COLOURS)]
        points = " ".join(f"{x(count):.1f},{y(time):.1f}" for count, time in sorted(times.items()))
        parts.append(f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>')
        parts.append(text(MARGIN + 8, 42 + 14 * index, name, colour, "start"))
    return parts


def plot(cases: list[Case]) -> str:
    shapes = by_shape(cases)
    lines = []
    for index, (shape, series) in enumerate(shapes.items()):
        lines += [f'<g transform="translate({WIDTH * index})">', *panel(shape, series), "</g>"]
    return document(WIDTH * len(shapes), HEIGHT, lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plot", type=Path, help="the SVG file to write")
    arguments = parser.parse_args()
    try:
        cases = json.load(sys.stdin)["cases"]
        print(table(cases))
        arguments.plot.write_text(plot(cases), encoding="utf-8")
    except (ValueError, KeyError) as error:
        parser.exit(1, f"standard input is not the report of a `kiln bench --json` that ran: {error!r}\n")
    except OSError as error:
        parser.exit(1, f"cannot write {arguments.plot}: {error.strerror}\n")


if __name__ == "__main__":
    main()
