"""Compares kiln's decoders and its table of tensor types with the gguf package, or with ggml where that has no decoder.

Usage: decoders_test.py PATH_OF_DECODE_FILTER PATH_OF_LIBGGML_BASE [CLASS]
"""

import ctypes
import subprocess
import sys
import unittest
from typing import NamedTuple

import numpy as np
from gguf.constants import GGML_QUANT_SIZES, GGMLQuantizationType
from gguf.quants import dequantize
from numpy.typing import NDArray

# Zeros, the ends of the subnormal and normal ranges, infinities and a NaN.
EXTREME_F16 = [0x0000, 0x8000, 0x0001, 0x8001, 0x03FF, 0x0400, 0x3C00, 0x7BFF, 0xFBFF, 0x7C00, 0xFC00, 0x7E00]

# By kiln's name, ggml's functions for the formats that the package cannot decode.
IN_GGML = {name.lower(): f"dequantize_row_{name}" for name in ("q1_0", "q2_0", "q8_K", "f8_e4m3")}


class TensorType(NamedTuple):
    number: int
    name: str
    block_length: int
    block_bytes: int
    decodes: bool


def run_filter(*arguments: str, data: bytes = b"") -> bytes:
    return subprocess.run([sys.argv[1], *arguments], input=data, stdout=subprocess.PIPE, check=True).stdout


def tensor_types() -> list[TensorType]:
    rows = (line.split() for line in run_filter().decode().splitlines())
    return [TensorType(int(row[0]), row[1], int(row[2]), int(row[3]), row[4] == "1") for row in rows]


def sample_blocks(size: int) -> NDArray[np.uint8]:
    """Random blocks; blocks with extreme values wherever a format may keep its scales; blocks of one byte value."""
    random = np.random.default_rng(size)

    def noise(count: int) -> NDArray[np.uint8]:
        return random.integers(0, 256, (count, size), dtype=np.uint8)

    if size <= 2:
        return np.arange(1 << 8 * size, dtype=f"<u{size}").view(np.uint8).reshape(-1, size)

    every_byte = np.arange(256, dtype=np.uint8)[:, None]
    parts = [noise(2000), np.repeat(every_byte, size, axis=1)]
    pairs = np.array([(a, b) for a in EXTREME_F16 for b in EXTREME_F16], dtype="<u2").view(np.uint8)
    for scales in (pairs, every_byte.repeat(4, axis=1)):
        for place in (slice(0, 4), slice(size - 4, size)):
            parts.append(noise(len(scales)))
            parts[-1][:, place] = scales
    return np.concatenate(parts)


def bits(values: NDArray[np.float32]) -> NDArray[np.uint32]:
    """IEEE 754 leaves a NaN's sign and payload to the machine, so all NaNs count as one."""
    return np.where(np.isnan(values), np.float32("nan"), values).view(np.uint32)


def assert_decodes_to(name: str, blocks: NDArray[np.uint8], expected: NDArray[np.float32]) -> None:
    found = np.frombuffer(run_filter(name, data=blocks.tobytes()), dtype=np.float32)
    np.testing.assert_array_equal(bits(found), bits(expected))


class Ggml(unittest.TestCase):
    def test_the_other_formats_decode_to_the_same_bits(self) -> None:
        ggml = ctypes.CDLL(sys.argv[2])
        kinds = {kind.name: kind for kind in tensor_types()}
        for name, function in IN_GGML.items():
            with self.subTest(name):
                blocks = sample_blocks(kinds[name].block_bytes)
                expected = np.empty(len(blocks) * kinds[name].block_length, dtype=np.float32)
                ggml[function](blocks.ctypes, expected.ctypes, ctypes.c_int64(expected.size))
                assert_decodes_to(name, blocks, expected)


class Package(unittest.TestCase):
    def test_every_format_decodes_to_the_same_bits(self) -> None:
        formats = [kind for kind in tensor_types() if kind.decodes and kind.name not in IN_GGML]
        self.assertGreaterEqual(len(formats), 26)
        for kind in formats:
            with self.subTest(kind.name), np.errstate(all="ignore"):
                blocks = sample_blocks(kind.block_bytes)
                assert_decodes_to(kind.name, blocks, dequantize(blocks, GGMLQuantizationType(kind.number)).reshape(-1))

    def test_every_type_of_the_package_has_its_name_and_size(self) -> None:
        table = {kind.number: kind for kind in tensor_types()}
        # The package still gives Q8_1 the f32 scales that ggml has replaced with f16.
        sizes = GGML_QUANT_SIZES | {GGMLQuantizationType.Q8_1: (32, 36)}
        for number, (length, size) in sizes.items():
            self.assertEqual(table[number][1:4], (number.name.lower(), length, size))


if __name__ == "__main__":
    unittest.main(argv=[sys.argv[0], *sys.argv[3:]])
