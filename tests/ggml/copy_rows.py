"""Copies a part of each row to kiln's GPU and back, as a split by tensors does. Takes llama.cpp's bin and the backend."""

import ctypes
import sys
from typing import Any

import numpy as np

ggml = ctypes.CDLL(f"{sys.argv[1]}/libggml.so")
BYTES = 24  # ggml's type I8


class Arena(ctypes.Structure):
    _fields_ = (("bytes", ctypes.c_size_t), ("memory", ctypes.c_void_p), ("without_data", ctypes.c_bool))


def call(name: str, *arguments: Any) -> Any:
    function = getattr(ggml, f"ggml_{name}")
    function.restype = ctypes.c_size_t
    return function(*(ctypes.c_size_t(value) if isinstance(value, int) else value for value in arguments))


device = call("backend_reg_dev_get", call("backend_load", sys.argv[2].encode()), 0)
for rows, width, gap in ((3, 5, 0), (3, 5, 2), (40_000, 1000, 0), (2, 17 << 20, 0)):
    source = np.random.default_rng(1).integers(1, 256, (rows, 2 * width), dtype=np.uint8)
    wanted = np.pad(source[:, width:], ((1, 0), (0, gap)))
    arena = call("init", Arena(1 << 16, None, True))
    tensor = call("new_tensor_1d", arena, BYTES, wanted.size)
    buffer = call("backend_alloc_ctx_tensors_from_buft", arena, call("backend_dev_buffer_type", device))
    call("backend_buffer_clear", buffer, 0)
    call("backend_tensor_set_2d", tensor, source.ctypes.data + width, width + gap, width, rows, width + gap, 2 * width)
    found = np.empty_like(wanted)
    call("backend_tensor_get", tensor, found.ctypes.data, 0, found.size)
    np.testing.assert_array_equal(found, wanted)
    back = np.zeros_like(source)
    call("backend_tensor_get_2d", tensor, back.ctypes.data + width, width + gap, width, rows, width + gap, 2 * width)
    np.testing.assert_array_equal(back, np.pad(source[:, width:], ((0, 0), (width, 0))))
