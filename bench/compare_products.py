#!/usr/bin/env python3
"""Times products in each format that both kiln and ggml-cuda have, through ggml, and prints the table.

A graph is a chain of Llama 8B's two largest matrices, 14336 x 4096 and 4096 x 14336, in turn. Its weights add up to
300 MB or more, so the L2 cache does not help. A time is the median of 15 runs, over the number of products.
"""

import argparse
import ctypes
import multiprocessing
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from ctypes import c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
from llama_cpp_host import HostError, add_host_arguments, kiln_backend
from numpy.typing import NDArray

FORMATS = (
    *("f32", "f16", "bf16", "f8_e4m3", "q8_0", "q6_K", "q5_K", "q5_1", "q5_0", "q4_K", "q4_1", "q4_0", "iq4_xs"),
    *("iq4_nl", "mxfp4", "nvfp4", "q3_K", "iq3_s", "iq3_xxs", "q2_K", "iq2_s", "iq2_xs", "iq2_xxs", "q2_0", "iq1_m"),
    *("iq1_s", "q1_0"),
)
WIDTH, HIDDEN = 4096, 14336
LEAST_BYTES = 300 << 20
F32, WEIGHTS_USAGE = 0, 1

Times = dict[str, dict[int, float]]  # microseconds, by format and tokens


class InitParameters(ctypes.Structure):
    _fields_ = (("mem_size", c_size_t), ("mem_buffer", c_void_p), ("no_alloc", c_bool))


class Ggml:
    """One backend in the ggml of a llama.cpp. A function takes pointers and 64-bit numbers, and gives a pointer."""

    def __init__(self, programs: Path, library: Path) -> None:
        self._library = ctypes.CDLL(str(programs.resolve() / "libggml.so"), ctypes.RTLD_GLOBAL)
        registry = self("backend_load", c_char_p(bytes(library)))
        if not registry or self("backend_reg_dev_count", registry) == 0:
            raise HostError(f"{library} shows no GPU")
        self.backend = self("backend_dev_init", self("backend_reg_dev_get", registry, 0), 0)

    def __call__(self, name: str, *arguments: object, result: Any = c_size_t) -> Any:
        function = self._library[f"ggml_{name}"]
        function.restype = result
        return function(*(c_int64(each) if isinstance(each, int) else each for each in arguments))

    def context(self) -> int:
        return int(self("init", InitParameters(1 << 20, None, True)))

    def type_named(self, name: str) -> int:
        return next(number for number in range(256) if self("type_name", number, result=c_char_p) == name.encode())

    def quantised(self, kind: int, deviation: float) -> NDArray[np.uint8]:
        """Seven rows: an odd number, so that repeating them gives rows that differ."""
        values = np.random.default_rng(0).normal(0, deviation, (7, WIDTH)).astype(np.float32)
        blocks = np.empty(7 * self("row_size", kind, WIDTH), np.uint8)
        importance = np.ones(WIDTH, np.float32)
        self("quantize_chunk", kind, values.ctypes, blocks.ctypes, 0, 7, WIDTH, importance.ctypes)
        return blocks


def time_chain(ggml: Ggml, matrices: list[int], tokens: int) -> float:
    context = ggml.context()
    x = y = ggml("new_tensor_2d", context, F32, WIDTH, tokens)
    for matrix in matrices:
        y = ggml("mul_mat", context, matrix, y)
    graph = ggml("new_graph", context)
    ggml("build_forward_expand", graph, y)
    buffer = ggml("backend_alloc_ctx_tensors", context, ggml.backend)
    values = np.random.default_rng(1).normal(0, 1, (tokens, WIDTH)).astype(np.float32)
    ggml("backend_tensor_set", x, values.ctypes, 0, values.nbytes)
    seconds = []
    for _ in range(20):
        start = time.perf_counter()
        if ggml("backend_graph_compute", ggml.backend, graph, result=c_int) != 0:
            raise HostError(f"a chain of {tokens} tokens fails")
        seconds.append(time.perf_counter() - start)
    ggml("backend_buffer_free", buffer)
    ggml("free", context)
    return 1e6 * statistics.median(seconds[5:]) / len(matrices)


def time_format(ggml: Ggml, name: str, counts: list[int]) -> dict[int, float]:
    kind, context = ggml.type_named(name), ggml.context()
    size = HIDDEN * ggml("row_size", kind, WIDTH)
    shapes = [(WIDTH, HIDDEN), (HIDDEN, WIDTH)] * max(LEAST_BYTES // (2 * size) + 1, 8)
    matrices = [ggml("new_tensor_2d", context, kind, *shape) for shape in shapes]
    buffer = ggml("backend_alloc_ctx_tensors", context, ggml.backend)
    ggml("backend_buffer_set_usage", buffer, WEIGHTS_USAGE)
    blocks = np.resize(ggml.quantised(kind, (WIDTH * HIDDEN) ** -0.25), size)
    for matrix in matrices:
        ggml("backend_tensor_set", matrix, blocks.ctypes, 0, size)
    times = {tokens: time_chain(ggml, matrices, tokens) for tokens in counts}
    ggml("backend_buffer_free", buffer)
    ggml("free", context)
    return times


def time_backend(programs: Path, library: Path, formats: list[str], counts: list[int]) -> Times:
    ggml = Ggml(programs, library)
    return {name: time_format(ggml, name, counts) for name in formats}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_host_arguments(parser)
    parser.add_argument("--format", choices=FORMATS, action="append", help="may be repeated")
    parser.add_argument("--tokens", type=int, nargs="+", default=[1, 8, 32, 512])
    arguments = parser.parse_args()
    formats = arguments.format or list(FORMATS)
    try:
        libraries = kiln_backend(arguments.plugin).library, arguments.programs.resolve() / "libggml-cuda.so"
        # Each backend has a process of its own.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
            kiln, peer = (
                pool.submit(time_backend, arguments.programs, library, formats, arguments.tokens).result()
                for library in libraries
            )
    except (HostError, OSError) as error:
        print(error, file=sys.stderr)
        return 2
    print("| µs, kiln / ggml-cuda |", " | ".join(map(str, arguments.tokens)), "|")
    print("|---" * (len(arguments.tokens) + 1) + "|")
    for name in formats:
        cells = (f"{kiln[name][tokens]:.3g} / {peer[name][tokens]:.3g}" for tokens in arguments.tokens)
        print(f"| {name.upper()} |", " | ".join(cells), "|")
    return 0


if __name__ == "__main__":
    sys.exit(main())
