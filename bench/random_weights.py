"""Random tensors in GGUF's block formats, quick enough for files of many gigabytes."""

import functools
import math
from dataclasses import dataclass

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Format
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]

# A matrix repeats a pool of about a million weights. The count is prime, so that successive rows start at different
# places in the pool.
POOL_SUPERBLOCKS = 4099
SUPERBLOCK = 256

# The formats of 256 weights a block, each with one of 32 for rows that it does not divide.
FOR_ODD_ROWS = {Format.Q4_K: Format.Q5_0, Format.Q5_K: Format.Q5_1, Format.Q6_K: Format.Q8_0} | {
    Format[name]: Format.Q4_0
    for name in ["Q2_K", "Q3_K", "IQ1_S", "IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ3_XXS", "IQ3_S", "IQ4_XS"]
}
# Those with a second scale, the minimum's, each with the multiple of the first that centres the weights on zero.
CENTRES = {Format.Q2_K: 1.5, Format.Q4_K: 7.5, Format.Q5_K: 15.5}
SCALES_LAST = (Format.Q2_K, Format.Q3_K, Format.Q6_K)


@dataclass(frozen=True)
class Tensor:
    """Weights of the given mean and deviation. The shape has the length of a row last."""

    name: str
    shape: tuple[int, ...]
    format: Format = Format.F32
    deviation: float = 0.1
    mean: float = 0.0

    @property
    def byte_shape(self) -> tuple[int, ...]:
        return tuple(gguf.quant_shape_to_byte_shape(self.shape, self.format))

    @property
    def size(self) -> int:
        return math.prod(self.byte_shape)


def matrix(name: str, shape: tuple[int, ...], format: Format) -> Tensor:
    """A matrix whose products are about as large as its inputs."""
    if shape[-1] % SUPERBLOCK != 0:
        format = FOR_ODD_ROWS.get(format, format)
    return Tensor(f"{name}.weight", shape, format, deviation=shape[-1] ** -0.5)


def gain(name: str, length: int) -> Tensor:
    return Tensor(f"{name}.weight", (length,), mean=1.0)


def bias(name: str, *shape: int) -> Tensor:
    return Tensor(f"{name}.bias", shape)


def _random_superblocks(format: Format, deviation: float, rng: np.random.Generator) -> Bytes:
    """The gguf package cannot encode these, but any bytes are a valid block once its f16 scales are finite."""
    blocks = rng.integers(0, 256, (POOL_SUPERBLOCKS, gguf.GGML_QUANT_SIZES[format][1]), dtype=np.uint8)
    scales = rng.uniform(0.5, 1.0, (POOL_SUPERBLOCKS, 1))
    if format in CENTRES:
        scales = scales * [1.0, CENTRES[format]]
    count = 2 * scales.shape[1]
    fields = slice(-count, None) if format in SCALES_LAST else slice(0, count)
    blocks[:, fields] = scales.astype("<f2").view(np.uint8)
    scales = scales * (deviation / float(gguf.dequantize(blocks, format).std()))
    blocks[:, fields] = scales.astype("<f2").view(np.uint8)
    return blocks


class RandomWeights:
    """Gives the bytes of tensors; the same seed and the same order of requests give the same bytes."""

    def __init__(self, seed: int) -> None:
        self._rng = np.random.default_rng(seed)
        self._pool = functools.cache(self._make_pool)
        self._tiled = functools.cache(self._make_tiled)

    def bytes_of(self, tensor: Tensor) -> Bytes:
        if tensor.format == Format.F32:
            values = self._rng.normal(tensor.mean, tensor.deviation, tensor.shape)
            return values.astype("<f4").view(np.uint8)
        size = tensor.size
        superblock_bytes = self._pool(tensor.format, tensor.deviation).shape[1]
        start = int(self._rng.integers(POOL_SUPERBLOCKS)) * superblock_bytes
        return self._tiled(tensor.format, tensor.deviation, size)[start : start + size].reshape(tensor.byte_shape)

    def _make_pool(self, format: Format, deviation: float) -> Bytes:
        if format in FOR_ODD_ROWS:
            return _random_superblocks(format, deviation, self._rng)
        values = self._rng.normal(0.0, deviation, (POOL_SUPERBLOCKS, SUPERBLOCK)).astype(np.float32)
        return gguf.quantize(values, format).view(np.uint8)

    def _make_tiled(self, format: Format, deviation: float, size: int) -> Bytes:
        pool = self._pool(format, deviation).ravel()
        return np.tile(pool, size // pool.size + 2)
