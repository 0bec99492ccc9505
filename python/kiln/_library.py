"""The part of kiln/kiln.h that this package uses, and the process's one runtime."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import operator
import os
import sys
import threading
import weakref
from ctypes import c_bool, c_char_p, c_float, c_int32, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any

from ._errors import Error

_FOLDER = Path(__file__).parent
if sys.platform == "win32":
    LIBRARY, BACKEND, PROGRAM = (_FOLDER / "bin" / name for name in ("kiln.dll", "ggml-cuda-kiln.dll", "kiln.exe"))
else:
    LIBRARY, BACKEND, PROGRAM = (_FOLDER / name for name in ("lib/libkiln.so", "lib/libggml-cuda-kiln.so", "bin/kiln"))

# From status 1 on.
CODES = (
    *("invalid_argument", "refused", "no_compiler", "compile_failed", "not_cached", "no_driver", "no_device"),
    *("out_of_memory", "launch_failed", "driver_failed", "bad_file"),
)
# From bit 0 on.
FEATURES = (
    *("f16_math", "dp4a", "mma_k8", "mma_k16", "cp_async", "mbarrier", "mma_fp8", "cluster", "bulk_copy"),
    *("setmaxnreg", "wgmma", "tcgen05", "block_scaled_mma", "cvt_e2m1"),
)


def _fields(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


def _array(kind: Any, name: str) -> list[tuple[str, Any]]:
    return [(f"{name}s", ctypes.POINTER(kind)), (f"{name}_count", c_size_t)]


class NamedText(ctypes.Structure):
    _fields_ = _fields(c_char_p, "name text")


class Candidate(ctypes.Structure):
    _fields_ = (
        *_fields(c_char_p, "name source file entry"),
        *_array(c_char_p, "include_dir"),
        *_array(NamedText, "header"),
        *_array(NamedText, "definition"),
        *_array(c_char_p, "option"),
        ("needs", c_uint64),
        *_fields(c_int32, "shared_bytes threads"),
        ("pdl", c_bool),
    )


class Launch(ctypes.Structure):
    _fields_ = (
        *_fields(c_uint32 * 3, "grid block"),
        ("stream", c_void_p),
        ("shared_bytes", c_int32),
        ("cluster", c_uint32),
    )


class WeightsShape(ctypes.Structure):
    _fields_ = (("format", c_int32), *_fields(c_int64, "rows columns matrices"))


class MatmulArgs(ctypes.Structure):
    _fields_ = (
        *_fields(c_void_p, "y x"),
        ("tokens", c_int64),
        ("stream", c_void_p),
        *_fields(c_int64, "y_stride x_stride"),
        *_fields(c_void_p, "bias gate gate_bias"),
        ("activation", c_int32),
        *_fields(c_void_p, "residual experts"),
        ("experts_used", c_int32),
        ("x_per_expert", c_bool),
    )


class AttentionStrides(ctypes.Structure):
    _fields_ = _fields(c_int64, "token head sequence")


class AttentionArgs(ctypes.Structure):
    _fields_ = (
        *_fields(c_int64, "queries keys"),
        *_fields(c_int32, "heads kv_heads head_size value_size sequences key_format value_format"),
        *_fields(c_void_p, "y q k v stream"),
        *_fields(ctypes.POINTER(AttentionStrides), "y_strides q_strides k_strides v_strides"),
        ("causal", c_bool),
        ("mask", c_void_p),
        *_fields(c_int32, "mask_heads mask_sequences"),
        *_fields(c_void_p, "mask_strides key_counts"),
        *_fields(c_float, "scale softcap alibi_max_bias"),
        ("sinks", c_void_p),
    )


def text(value: str | os.PathLike[str], what: str) -> bytes:
    """As a C string."""
    if not isinstance(value, (str, os.PathLike)):
        raise Error(f"{what} is of type {type(value).__name__}; give a str")
    encoded = os.fspath(value).encode(errors="surrogateescape")
    if b"\0" in encoded:
        raise Error(f"{what} has a zero byte; save it as UTF-8, not UTF-16")
    return encoded


def count(value: int, what: str, least: int = 0) -> int:
    """ctypes would drop the high bits without a word."""
    with contextlib.suppress(TypeError):
        if least <= operator.index(value) < 1 << 31:
            return operator.index(value)
    raise Error(f"{what} is {value!r}; give a whole number from {least} to 2**31 - 1")


@functools.cache
def _library() -> ctypes.CDLL:
    try:
        library = ctypes.CDLL(str(LIBRARY))
    except OSError as error:
        raise Error(f"{error}; install kiln's wheel for this system", "bad_file") from error
    library.kiln_last_error.restype = c_char_p
    return library


def call(name: str, *arguments: Any) -> None:
    status = getattr(_library(), f"kiln_{name}")(*arguments)
    if status != 0:
        message = _library().kiln_last_error().decode(errors="replace")
        raise Error(message, CODES[status - 1] if 0 < status <= len(CODES) else "unexpected")


class Handle:
    """Owns a kiln_KIND, which the function `maker` leaves in its last argument."""

    def __init__(self, kind: str, maker: str, *arguments: Any) -> None:
        self._as_parameter_ = c_void_p()
        call(maker, *arguments, ctypes.byref(self._as_parameter_))
        # At exit, another thread or a captured graph may still use it.
        weakref.finalize(self, getattr(_library(), f"kiln_{kind}_destroy"), self._as_parameter_).atexit = False


_lock = threading.Lock()


@functools.cache
def _runtime() -> Handle:
    return Handle("runtime", "runtime_create", None)


@functools.cache
def device(where: int | str) -> Handle:
    """A GPU of this machine by its number, or one that is only compiled for by its name."""
    with _lock:
        runtime = _runtime()
    if isinstance(where, str):
        return Handle("device", "runtime_target", runtime, text(where, "the target"))
    return Handle("device", "runtime_device", runtime, count(where, "the device"))
