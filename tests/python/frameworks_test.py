"""Results on a real GPU. Each case needs its framework in the Python that runs this file."""

import importlib
import runpy
import unittest

import numpy as np
from support import SOURCE, main

import kiln

ADD = kiln.Kernel("__global__ void add(float* x, float more) { x[threadIdx.x] += more; }")


class Framework:
    name: str

    def setUp(self):
        try:
            ADD.compile()
        except kiln.Error as error:
            if error.code not in ("no_driver", "no_device"):
                raise
            self.skipTest("needs a GPU")
        try:
            self.module = importlib.import_module(self.name)
        except ImportError:
            self.skipTest(f"needs {self.name}")

    def test_a_product_and_attention_agree_with_numpy(self):
        random = np.random.default_rng(1)
        matrix = (random.normal(size=(512, 256)) / 16).astype(np.float16)
        x = random.normal(size=(5, 256)).astype(np.float32)
        k, v = random.normal(size=(2, 1, 70, 8, 64)).astype(np.float16)
        q = kiln.matmul(kiln.Weights(matrix, "f16", 512, 256), self.to_gpu(x))
        wanted = x.astype(float) @ matrix.astype(float).T
        np.testing.assert_allclose(self.to_host(q), wanted, atol=5e-3)

        y = kiln.attention(q.reshape(1, 5, 8, 64), self.to_gpu(k), self.to_gpu(v))
        weights = np.exp(np.einsum("qhe,khe->qhk", wanted.reshape(5, 8, 64), k[0].astype(float)) / 8)
        wanted = np.einsum("qhk,khe->qhe", weights / weights.sum(-1, keepdims=True), v[0].astype(float))
        np.testing.assert_allclose(self.to_host(y)[0], wanted, atol=5e-3)

    def test_a_kernel_comes_between_the_frameworks_own(self):
        x = self.to_gpu(np.ones(32, np.float32)) * 2
        ADD.launch(1, 32, x, 0.5)
        np.testing.assert_array_equal(self.to_host(x * 2), np.full(32, 5))


class Torch(Framework, unittest.TestCase):
    name = "torch"

    def to_gpu(self, values):
        return self.module.from_numpy(values).cuda()

    def to_host(self, tensor):
        return tensor.cpu().numpy()

    def test_the_example_runs_in_a_graph(self):
        self.assertEqual(runpy.run_path(str(SOURCE / "examples/python/with_torch.py"))["y"].shape, (1, 4, 8, 128))


class Cupy(Framework, unittest.TestCase):
    name = "cupy"

    def to_gpu(self, values):
        return self.module.asarray(values)

    def to_host(self, array):
        return array.get()

    def test_a_launch_is_captured_with_the_current_stream(self):
        x = self.to_gpu(np.zeros(32, np.float32))
        with self.module.cuda.Stream() as stream:
            stream.begin_capture()
            ADD.launch(1, 32, x, 1.0)
            graph = stream.end_capture()
            graph.launch()
            graph.launch()
            np.testing.assert_array_equal(x.get(), np.full(32, 2))


class Jax(Framework, unittest.TestCase):
    name = "jax"

    def to_gpu(self, values):
        return self.module.device_put(values)

    def to_host(self, array):
        return np.asarray(array)


if __name__ == "__main__":
    main()
