"""The arrays of one call, read through DLPack."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping
from ctypes import c_int32, c_int64, c_uint8, c_uint16, c_uint64, c_void_p
from typing import Any, Protocol

from . import _streams
from ._errors import Error
from ._library import count

_ON_GPU = (2, 13)  # DLPack's CUDA and managed memory
_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}
_FLOAT8_E4M3 = 10
_UNORDERED, _DEFAULT_STREAM = -1, 1  # as __dlpack__ wants them

_pointer_in = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, ctypes.c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))


class Array(Protocol):
    """An array of PyTorch, CuPy, JAX or the like, on a GPU."""

    def __dlpack_device__(self) -> tuple[Any, int]: ...


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device", c_int32 * 2),
        ("dimensions", c_int32),
        ("kind", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", ctypes.POINTER(c_int64)),
        ("strides", ctypes.POINTER(c_int64)),
        ("offset", c_uint64),
    )


class View:
    """Keeps its array's memory alive. Strides count bytes."""

    def __init__(self, name: str, capsule: object) -> None:
        tensor = _Tensor.from_address(_pointer_in(capsule, b"dltensor"))
        self.name, self._capsule = name, capsule
        self.address: int = (tensor.data or 0) + tensor.offset
        self.shape: tuple[int, ...] = tuple(tensor.shape[: tensor.dimensions])
        self.type = f"{_KINDS.get(tensor.kind, f'type {tensor.kind} of ')}{tensor.bits}"
        if tensor.kind == _FLOAT8_E4M3:
            self.type = "float8_e4m3fn"
        self._dense: list[int] = []
        step = element = max(tensor.bits * tensor.lanes // 8, 1)
        for size in reversed(self.shape):
            self._dense.insert(0, step)
            step *= size
        given = [stride * element for stride in tensor.strides[: tensor.dimensions]] if tensor.strides else self._dense
        # Where there is no second element to step to, frameworks give any stride.
        self.strides = [given[axis] if size > 1 and step else self._dense[axis] for axis, size in enumerate(self.shape)]
        self.end = self.address
        if step:
            self.end += element + sum((size - 1) * stride for size, stride in zip(self.shape, self.strides))

    def need_type(self, *types: str) -> None:
        if self.type not in types:
            raise Error(f"{self.name} holds {self.type}; convert it to {' or '.join(types)}")

    def need_shape(self, shape: tuple[int, ...]) -> None:
        if self.shape != shape:
            raise Error(f"{self.name} has the shape {self.shape}, where {shape} is needed")

    def need_dense(self, first_axis: int = 0) -> None:
        """From that axis on. Those before it must only not run backwards."""
        if self.strides[first_axis:] != self._dense[first_axis:] or min(self.strides, default=0) < 0:
            raise Error(f"{self.name} has strides of {tuple(self.strides)} bytes; give a contiguous copy")


def _device_of(name: str, array: Array) -> int:
    if not hasattr(array, "__dlpack_device__"):
        raise Error(f"{name} is of type {type(array).__name__}; give an array of PyTorch, CuPy or JAX")
    kind, device = array.__dlpack_device__()
    if kind not in _ON_GPU:
        raise Error(f"{name} is not on an NVIDIA GPU; move it to one")
    return int(device)


class Call:
    """The GPU and the stream that its arrays imply."""

    def __init__(self, arrays: Mapping[str, Array], stream: Any, device: int | None) -> None:
        devices = {name: _device_of(name, array) for name, array in arrays.items()}
        self.device = next(iter(devices.values()), 0) if device is None else count(device, "the device")
        for name, found in devices.items():
            if found != self.device:
                raise Error(f"{name} is on GPU {found}, and this call on GPU {self.device}; move it there")
        current = [_streams.current_stream(array, self.device) for array in arrays.values()]
        # Nothing can make a framework without streams wait for this call, so the host does.
        self._waits = stream is None and None in current
        first = next((handle for handle in current if handle is not None), 0)
        self.stream = first if stream is None else _streams.handle_of(stream)

    def view(self, name: str, array: Any) -> View:
        """What the array's framework has started on it comes before this call."""
        is_ordered = _streams.current_stream(array, self.device) == self.stream
        try:
            with _streams.device_of(array, self.device):
                return View(name, array.__dlpack__(stream=_UNORDERED if is_ordered else self.stream or _DEFAULT_STREAM))
        except (BufferError, RuntimeError, TypeError, ValueError) as error:
            raise Error(f"{name} cannot be shared through DLPack: {error}") from error

    def finish(self) -> None:
        if self._waits:
            _streams.synchronize(self.device, self.stream)


def empty_like(array: Any, shape: tuple[int, ...]) -> Any:
    module = _streams.framework_of(array)
    if module is None:
        if not hasattr(array, "__array_namespace__"):
            raise Error(f"kiln cannot make a {type(array).__name__}; give one as out")
        return array.__array_namespace__().empty(shape, dtype=array.dtype, device=array.device)
    if module.__name__ == "torch":
        return array.new_empty(shape)
    with array.device:
        return module.empty(shape, array.dtype)
