"""A launch's arguments, as the bytes that the kernel's parameters take."""

from __future__ import annotations

import struct
from typing import Any

from ._arrays import View
from ._errors import Error

# The codes of struct, by the names that a demangler gives.
_CODES = {"bool": "?", "float": "f", "double": "d", "__half": "e"}
_CODES |= {"char": "b", "signed char": "b", "unsigned char": "B"}
for _name, _code in {"short": "h", "int": "i", "long": "l", "long long": "q"}.items():
    _CODES |= {_name: _code, f"unsigned {_name}": _code.upper()}
_FLOATS = {"float": "float32", "double": "float64", "__half": "float16", "__nv_bfloat16": "bfloat16"}


def split_types(types: str) -> list[str]:
    """At the commas that lie outside all brackets."""
    parts, depth = [""], 0
    for character in types:
        depth += (character in "<(") - (character in ">)")
        if character == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip() for part in parts if part]


def pointer_to(view: View, parameter: str) -> bytes:
    """A pointer to bytes, to void or to a class takes any array."""
    view.need_dense()
    if parameter in _CODES:
        raise Error(f"{view.name} is an array, and its parameter is {parameter}; give a number")
    element = " ".join(word for word in parameter.removesuffix("*").split() if word not in ("const", "volatile"))
    if element in _FLOATS:
        view.need_type(_FLOATS[element])
    elif (bits := 8 * struct.calcsize(_CODES.get(element, "B"))) > 8:
        kinds = ("int", "uint", "float", "bfloat") if bits == 16 else ("int", "uint")  # halves are read as their bits
        if view.type not in [f"{kind}{bits}" for kind in kinds]:
            remedy = f"convert it to int{bits} or uint{bits}, or for its raw bits, view it as that"
            raise Error(f"{view.name} holds {view.type}; {remedy}")
    return struct.pack("P", view.address)


def _number(name: str, value: float, parameter: str) -> bytes:
    if parameter.endswith("*"):
        raise Error(f"{name} is a number, and its parameter is {parameter}; give an array or a ctypes.c_void_p")
    if parameter not in _CODES:
        parameter = "bool" if isinstance(value, bool) else "int" if isinstance(value, int) else "float"
    if isinstance(value, float) and parameter not in _FLOATS:
        raise Error(f"{name} is {value}, and its parameter is {parameter}; give a whole number")
    if parameter == "bool" and value not in (0, 1):
        raise Error(f"{name} is {value}, and its parameter is bool; give True or False")
    try:
        # Only the standard sizes notice a float that overflows, and only the native ones know this system's long.
        return struct.pack("=f" if parameter == "float" else _CODES[parameter], value)
    except (struct.error, OverflowError):
        raise Error(
            f"{name} is {value}, which does not fit {parameter}; give a smaller one, or a wider ctypes"
        ) from None


def bytes_of(name: str, value: Any, parameter: str) -> bytes:
    """Of anything but an array. `parameter` is its C++ type, or empty if that is not known."""
    if value is None and parameter not in _CODES:
        return struct.pack("P", 0)
    try:
        held = memoryview(value)  # first, since a numpy.float64 is a float too
    except TypeError:
        if isinstance(value, (int, float)):
            return _number(name, value, parameter)
        raise Error(
            f"{name} is of type {type(value).__name__}; give an array, a number, or a value of ctypes or NumPy"
        ) from None
    code = held.format.lstrip("@=<")
    if parameter in _CODES and code in _CODES.values() and (code in "efd") != (parameter in _FLOATS):
        raise Error(f"{name} is of type {type(value).__name__}, and its parameter is {parameter}; convert it")
    return held.tobytes()
