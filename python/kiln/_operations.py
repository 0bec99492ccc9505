"""The built-in product and attention."""

from __future__ import annotations

import ctypes
import math
from typing import Any, TypeVar

from . import _library
from ._arrays import Array, Call, View, empty_like
from ._errors import Error
from ._library import Handle, count, text

Result = TypeVar("Result", bound=Array)
_KV_FORMATS = {"float16": "f16", "bfloat16": "bf16", "float32": "f32", "float8_e4m3fn": "f8_e4m3"}


def _format(name: str) -> int:
    number = ctypes.c_int32()
    _library.call("parse_format", text(name, "the format"), ctypes.byref(number))
    return number.value


def _output(call: Call, out: Array, shape: tuple[int, ...], *inputs: View) -> View:
    view = call.view("out", out)
    view.need_type("float32")
    view.need_shape(shape)
    view.need_dense()
    for other in inputs:
        if max(view.address, other.address) < min(view.end, other.end):
            raise Error(f"out overlaps {other.name}; give another array")
    return view


class Weights:
    """A constant matrix on a GPU, repacked for its tensor cores."""

    def __init__(self, data: Any, format: str, rows: int, columns: int, *, device: int = 0) -> None:
        """`data` is bytes or a NumPy array, laid out as in a GGUF file. `format` is such as "f16" or "q4_k"."""
        self.rows, self.columns = count(rows, "rows"), count(columns, "columns")
        self.device = count(device, "the device")
        try:
            view = memoryview(data)
        except (TypeError, ValueError):
            raise Error(f"the weights are of type {type(data).__name__}; give bytes or a NumPy array") from None
        shape = _library.WeightsShape(_format(format), self.rows, self.columns)
        if view.format[-1] in "efd":  # floats of the right size would otherwise be misread
            own = {"e": "f16", "f": "f32"}.get(view.format.lstrip("<="))
            if own is None or _format(own) != shape.format:
                raise Error(f"the array's floats are not {format} in this machine's byte order; convert them")
            if view.shape == (self.columns, self.rows) and self.rows != self.columns:
                raise Error(f"the weights have the shape {view.shape}; transpose them, or swap rows and columns")
        blocks = view.tobytes()
        arguments = (_library.device(self.device), ctypes.byref(shape), blocks, ctypes.c_size_t(len(blocks)))
        self._handle = Handle("weights", "weights_create", *arguments)


def matmul(weights: Weights, x: Result, *, out: Result | None = None, stream: Any = None) -> Result:
    """x @ weights.T, from float32 [..., columns] to float32 [..., rows]."""
    if not isinstance(weights, Weights):
        raise Error(f"the weights are of type {type(weights).__name__}; make a kiln.Weights of them")
    call = Call({"x": x} if out is None else {"x": x, "out": out}, stream, weights.device)
    source = call.view("x", x)
    source.need_type("float32")
    tokens = source.shape[:-1]
    source.need_shape((*tokens, weights.columns))
    is_matrix = len(tokens) == 1 and source.strides[0] >= 4 * weights.columns  # whose rows may have gaps
    source.need_dense(first_axis=1 if is_matrix else 0)

    shape = (*tokens, weights.rows)
    y: Result = empty_like(x, shape) if out is None else out
    result = _output(call, y, shape, source)
    stride = source.strides[0] // 4 if is_matrix else 0
    arguments = _library.MatmulArgs(result.address, source.address, math.prod(tokens), call.stream, x_stride=stride)
    _library.call("matmul", weights._handle, ctypes.byref(arguments))
    call.finish()
    return y


def attention(
    q: Result,
    k: Array,
    v: Array,
    *,
    causal: bool = False,
    scale: float | None = None,
    key_counts: Array | None = None,
    out: Result | None = None,
    stream: Any = None,
) -> Result:
    """softmax(scale * q . k) v, on arrays of [sequence, token, head, element]. q and the result are float32.

    k and v may have fewer heads than q. With `causal`, the last query sees all keys. `key_counts` holds, as int32, how
    many keys each sequence uses.
    """
    optional = {name: array for name, array in (("key_counts", key_counts), ("out", out)) if array is not None}
    call = Call({"q": q, "k": k, "v": v, **optional}, stream, None)
    views = queries, keys, values = call.view("q", q), call.view("k", k), call.view("v", v)
    for view in views:
        view.need_type(*(["float32"] if view is queries else _KV_FORMATS))
        if len(view.shape) != 4 or 0 in view.shape[2:] or view.shape[0] == 0:
            raise Error(f"{view.name} has the shape {view.shape}; give [sequence, token, head, element]")
        view.need_dense(first_axis=3)
    sequences, tokens, heads, head_size = queries.shape
    keys.need_shape((sequences, *keys.shape[1:3], head_size))
    values.need_shape((*keys.shape[:3], values.shape[3]))
    if scale is not None and not hasattr(scale, "__float__"):
        raise Error(f"the scale is {scale!r}; give a number")
    if scale is not None and ctypes.c_float(scale).value == 0:
        raise Error("the scale is 0; leave it out for 1 / sqrt(head size)")

    sizes = (heads, keys.shape[2], head_size, values.shape[3], sequences)
    arguments = _library.AttentionArgs(tokens, keys.shape[1], *(count(size, "a size") for size in sizes))
    arguments.key_format, arguments.value_format = (_format(_KV_FORMATS[view.type]) for view in (keys, values))
    arguments.causal, arguments.scale, arguments.stream = causal, scale or 0, call.stream
    for view in views:
        setattr(arguments, view.name, view.address)
        strides = _library.AttentionStrides(view.strides[1], view.strides[2], view.strides[0])
        setattr(arguments, f"{view.name}_strides", ctypes.pointer(strides))
    if key_counts is not None:
        counts = call.view("key_counts", key_counts)
        counts.need_type("int32")
        counts.need_shape((sequences,))
        counts.need_dense()
        arguments.key_counts = counts.address

    shape = (sequences, tokens, heads, values.shape[3])
    y: Result = empty_like(q, shape) if out is None else out
    result = _output(call, y, shape, *views)
    arguments.y = result.address
    _library.call("attention", _library.device(call.device), ctypes.byref(arguments))
    call.finish()
    return y
