"""Which stream a call runs on."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import sys
from typing import Any

from ._errors import Error


def framework_of(array: Any) -> Any:
    """The module torch or cupy, or None. Neither is ever imported here."""
    for name, kind in (("torch", "Tensor"), ("cupy", "ndarray")):
        module = sys.modules.get(name)
        if module is not None and isinstance(array, getattr(module, kind)):
            return module
    return None


def current_stream(array: Any, device: int) -> int | None:
    """None if its framework has no such thing, as JAX has not."""
    module = framework_of(array)
    if module is None:
        return None
    if module.__name__ == "torch":
        return int(module.cuda.current_stream(device).cuda_stream)
    return int(module.cuda.get_current_stream(device).ptr)


def device_of(array: Any, device: int) -> Any:
    """A context in which that is its framework's current GPU. PyTorch exports no array of another."""
    module = framework_of(array)
    if module is None:
        return contextlib.nullcontext()
    return module.cuda.device(device) if module.__name__ == "torch" else module.cuda.Device(device)


def handle_of(stream: Any) -> int:
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if not isinstance(handle, int) or not 0 <= handle < 1 << 64:
        raise Error(f"the stream is {stream!r}; give a stream of PyTorch or CuPy, or a CUstream as an int")
    return handle


@functools.cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


def synchronize(device: int, stream: int) -> None:
    """In the primary context, which is that of every framework."""
    driver, handle, context = _driver(), ctypes.c_int(), ctypes.c_void_p()

    def check(status: int) -> None:
        if status != 0:
            message = f"waiting for GPU {device} gave CUDA error {status}; compute-sanitizer finds a kernel's fault"
            raise Error(message, "launch_failed")

    check(driver.cuDeviceGet(ctypes.byref(handle), device))
    check(driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), handle))
    status = driver.cuCtxPushCurrent_v2(context)
    if status == 0:
        status = driver.cuStreamSynchronize(ctypes.c_void_p(stream))
        driver.cuCtxPopCurrent_v2(ctypes.byref(context))
    driver.cuDevicePrimaryCtxRelease_v2(handle)
    check(status)
