"""Tests bench/random_model.py, whose folder must be in PYTHONPATH."""

import math
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import gguf
import numpy as np
import random_model
from gguf import GGMLQuantizationType as Format
from model_shapes import MIXES, MODELS
from model_tensors import model_tensors
from random_weights import RandomWeights, matrix


def generate(*arguments: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [sys.executable, random_model.__file__, *arguments], check=False, capture_output=True, text=True
    )


class RandomModel(unittest.TestCase):
    def test_products_keep_the_size_of_their_inputs(self) -> None:
        for format in (Format.F16, Format.Q4_0, Format.Q8_0, Format.Q4_K, Format.Q6_K, Format.MXFP4, Format.IQ3_S):
            with self.subTest(format.name):
                weights = gguf.dequantize(RandomWeights(0).bytes_of(matrix("w", (256, 14336), format)), format)
                products = weights @ np.random.default_rng(0).normal(size=14336)
                self.assertAlmostEqual(float(products.std()), 1.0, delta=0.2)
                self.assertLess(abs(weights.mean()), 0.02 * weights.std())
                self.assertEqual(len({row.tobytes() for row in weights}), len(weights))

    def test_the_large_model_is_as_large_as_llama_3_8b(self) -> None:
        tensors = list(model_tensors(MODELS["llama-3-8b"], MIXES["Q4_K_M"]))
        self.assertEqual(sum(math.prod(tensor.shape) for tensor in tensors), 8_030_261_248)
        self.assertAlmostEqual(sum(tensor.size for tensor in tensors) / 1e9, 4.91, delta=0.01)

    def test_the_other_real_shapes_have_the_published_numbers_of_weights(self) -> None:
        billions = {"llama-3.2-1b": 1.24, "gemma-3-12b": 11.77, "qwen3-30b-a3b": 30.53, "gpt-oss-20b": 20.91}
        for name, expected in (billions | {"qwen3.5-9b": 8.95, "minilm": 0.0226}).items():
            with self.subTest(name):
                tensors = model_tensors(MODELS[name], MIXES["Q4_K_M"])
                count = sum(math.prod(tensor.shape) for tensor in tensors)
                self.assertAlmostEqual(count / 1e9 / expected, 1, delta=0.005)

    def test_a_seed_gives_one_file_that_reads_back(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            paths = [Path(folder, name) for name in "abc"]
            for path, seed in zip(paths, "112", strict=True):
                generate("Llama", path, "--format", "q4_k_m", "--seed", seed).check_returncode()
            self.assertTrue(paths[0].read_bytes() == paths[1].read_bytes() != paths[2].read_bytes())
            expected = model_tensors(MODELS["llama"], MIXES["Q4_K_M"])
            for found, wanted in zip(gguf.GGUFReader(paths[0]).tensors, expected, strict=True):
                weights = gguf.dequantize(found.data, found.tensor_type)
                self.assertEqual((found.name, weights.shape), (wanted.name, wanted.shape))
                self.assertAlmostEqual(float(weights.std()) / wanted.deviation, 1.0, delta=0.4)

    def test_an_existing_file_is_kept(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.gguf")
            path.write_text("a real model")
            result = generate("llama", path)
            self.assertEqual((result.returncode, path.read_text()), (1, "a real model"))
            self.assertIn("File exists", result.stderr)


if __name__ == "__main__":
    unittest.main()
