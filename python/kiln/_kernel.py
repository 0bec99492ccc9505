"""A user's own kernel."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from . import _library
from ._arguments import bytes_of, pointer_to, split_types
from ._arrays import Call
from ._errors import Error
from ._library import FEATURES, Handle, NamedText, count, text


def _listed(values: Any, what: str) -> list[bytes]:
    """One value stands for a list of it."""
    is_several = isinstance(values, Iterable) and not isinstance(values, (str, bytes))
    return [text(value, what) for value in (values if is_several else [values])]


def _texts(values: list[bytes]) -> tuple[Any, int]:
    return (ctypes.c_char_p * len(values))(*values), len(values)


def _named_texts(values: Mapping[str, Any] | None, what: str, takes_numbers: bool = False) -> tuple[Any, int]:
    if not isinstance(values or {}, Mapping):
        raise Error(f"the {what}s are of type {type(values).__name__}; give a dict")
    pairs = []
    for name, value in (values or {}).items():
        is_number = takes_numbers and hasattr(value, "__float__")
        if not is_number and not isinstance(value, str):
            raise Error(f"the {what} {name} is of type {type(value).__name__}; give its text as a str")
        spelling = str(value).lower() if is_number else value  # C++ has no True
        pairs.append(NamedText(text(name, f"a {what}'s name"), text(spelling, f"the {what} {name}")))
    return (NamedText * len(pairs))(*pairs), len(pairs)


def _feature_bits(needs: Sequence[str]) -> int:
    names = {os.fsdecode(name).strip().lower().replace("-", "_") for name in _listed(needs, "a feature")}
    if unknown := sorted(names - set(FEATURES)):
        raise Error(f"there is no feature {unknown[0]!r}; there are {', '.join(FEATURES)}")
    return sum(1 << FEATURES.index(name) for name in names)


def _sides(sizes: int | Sequence[int], what: str) -> tuple[int, ...]:
    sides = list(sizes) if isinstance(sizes, Sequence) else [sizes]
    if not 1 <= len(sides) <= 3:
        raise Error(f"the {what} has {len(sides)} sides; give one to three")
    return tuple(count(side, f"a side of the {what}", least=1) for side in sides)


class Kernel:
    """CUDA source, which is compiled for each GPU at its first launch there, or taken from the cache.

    `entry` names the kernel, such as "reduce<float>", if the source has several. `needs` lists features, such as
    "wgmma", and `shared_bytes` is the dynamic shared memory of a block: a GPU that lacks either is refused.
    """

    def __init__(
        self,
        source: str | os.PathLike[str],
        entry: str = "",
        *,
        definitions: Mapping[str, str | int | float] | None = None,
        headers: Mapping[str, str] | None = None,
        include_dirs: Sequence[str | os.PathLike[str]] = (),
        options: Sequence[str] = (),
        needs: Sequence[str] = (),
        shared_bytes: int = 0,
    ) -> None:
        """A str is the source itself, and a Path is a file that holds it."""
        candidate = _library.Candidate(
            entry=text(entry, "the entry"), needs=_feature_bits(needs), shared_bytes=count(shared_bytes, "shared_bytes")
        )
        if isinstance(source, os.PathLike):
            candidate.file = text(os.path.abspath(source), "the file's name")
        else:
            candidate.source = text(source, "the source")
        candidate.definitions, candidate.definition_count = _named_texts(definitions, "definition", takes_numbers=True)
        candidate.headers, candidate.header_count = _named_texts(headers, "header")
        # The compile comes later, perhaps in another working directory.
        folders = [os.path.abspath(folder) for folder in _listed(include_dirs, "an include folder")]
        candidate.include_dirs, candidate.include_dir_count = _texts(folders)
        candidate.options, candidate.option_count = _texts(_listed(options, "an option"))
        self._candidate = candidate
        self._compiled: dict[int | str, Handle] = {}
        self._parameters: dict[int, list[str]] = {}

    def _for(self, where: int | str) -> Handle:
        if where not in self._compiled:
            arguments = (_library.device(where), ctypes.byref(self._candidate), ctypes.c_size_t(1))
            self._compiled.setdefault(where, Handle("kernel", "kernel_create", *arguments))
        return self._compiled[where]

    def _parameters_on(self, device: int) -> list[str]:
        """Their C++ types. Empty if those are not known."""
        if device not in self._parameters:
            types = ctypes.c_char_p()
            _library.call("kernel_parameters", self._for(device), ctypes.byref(types))
            self._parameters[device] = split_types((types.value or b"").decode(errors="replace"))
        return self._parameters[device]

    def compile(self, device: int = 0) -> None:
        """Now, so that the first launch on that GPU does not wait."""
        self._for(count(device, "the device"))

    def warm(self, target: str, *more: str) -> None:
        """Fills the cache for GPUs that need not be here, such as "sm_86" or "12.0"."""
        for name in (target, *more):
            self._for(str(name))

    def launch(
        self,
        grid: int | Sequence[int],
        block: int | Sequence[int],
        *arguments: Any,
        stream: Any = None,
        device: int | None = None,
    ) -> None:
        """On the GPU and the current stream of its arrays.

        A contiguous array is passed as a pointer, None as a null one, and a number as its parameter's type. A value
        of ctypes or NumPy is passed as it is.
        """
        named = {f"argument {place}": value for place, value in enumerate(arguments, 1)}
        arrays = {name: value for name, value in named.items() if hasattr(value, "__dlpack_device__")}
        call = Call(arrays, stream, device)
        views = {name: call.view(name, array) for name, array in arrays.items()}
        parameters = self._parameters_on(call.device)
        if len(parameters) != len(named):  # the library then checks their number and their sizes
            parameters = [""] * len(named)
        values = [
            pointer_to(views[name], parameter) if name in views else bytes_of(name, value, parameter)
            for (name, value), parameter in zip(named.items(), parameters)
        ]
        _library.call(
            "kernel_launch",
            self._for(call.device),
            ctypes.byref(_library.Launch(_sides(grid, "grid"), _sides(block, "block"), call.stream)),
            (ctypes.c_char_p * len(values))(*values),
            (ctypes.c_size_t * len(values))(*map(len, values)),
            ctypes.c_size_t(len(values)),
        )
        call.finish()
