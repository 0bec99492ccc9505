"""CUDA kernels, compiled at first use for the GPU at hand, and a backend for llama.cpp and whisper.cpp."""

from ._errors import Error
from ._hosts import enable
from ._kernel import Kernel
from ._operations import Weights, attention, matmul

__all__ = ["Error", "Kernel", "Weights", "attention", "enable", "matmul"]
