"""Adds the backend to the ggml of another package."""

from __future__ import annotations

import ctypes
import importlib
import importlib.util
import re
import sys
from pathlib import Path
from typing import Any

from . import _library
from ._errors import Error

# For each package: its class of models, and the arguments that put one on the GPU.
_SETTINGS: dict[str, tuple[str, dict[str, Any]]] = {
    "llama_cpp": ("Llama", {"n_gpu_layers": -1, "flash_attn": True}),
    "pywhispercpp": ("Model", {"context_params": {"use_gpu": True, "flash_attn": True}}),
}


def _choose(package: str | None) -> str:
    if package is not None:
        name = str(package).strip().lower().replace("-", "_").replace("llama_cpp_python", "llama_cpp")
        if name not in _SETTINGS:
            raise Error(f"kiln cannot be enabled in {package!r}; name {' or '.join(_SETTINGS)}")
        return name
    found = [name for name in _SETTINGS if name in sys.modules]
    found = found or [name for name in _SETTINGS if importlib.util.find_spec(name)]
    if not found:
        raise Error("there is nothing to enable kiln in; install llama-cpp-python or pywhispercpp")
    if len(found) > 1:
        raise Error(f'kiln serves one package in a process; name it, as in enable("{found[0]}")')
    return found[0]


def _ggml_of(package: str) -> ctypes.CDLL:
    """Wheels rename their libraries, so it is reached through the library that uses it."""
    try:
        if package == "llama_cpp":
            user = Path(importlib.import_module("llama_cpp.llama_cpp")._lib._name)
        else:
            user = Path(str(importlib.import_module("_pywhispercpp").__file__))
    except ImportError as error:
        raise Error(f"{package} cannot be imported ({error}); install it") from error
    files = [user]
    if sys.platform == "win32":  # where a library does not give the functions of those that it uses
        beside = [*user.parent.glob("*ggml*.dll"), *user.parent.glob(f"{package}.libs/*ggml*.dll")]
        files = [file for file in beside if re.fullmatch(r"(lib)?ggml(-[0-9a-f]{8,})?", file.stem)]
    for file in files:
        ggml = ctypes.CDLL(str(file))
        if hasattr(ggml, "ggml_backend_load"):
            ggml.ggml_backend_load.restype = ggml.ggml_backend_reg_by_name.restype = ctypes.c_void_p
            return ggml
    raise Error(f"the ggml of {package} cannot load a backend; upgrade that package", "refused")


def enable(package: str | None = None, *, quiet: bool = False) -> dict[str, Any]:
    """Gives llama_cpp or pywhispercpp this machine's GPUs. Call it before the first model is loaded.

    Returns the arguments that a model needs, and says them unless `quiet`: Llama(path, **kiln.enable()).
    """
    name = _choose(package)
    ggml = _ggml_of(name)
    if ggml.ggml_backend_reg_count() == 0:  # the host loads its CPU backend only while it has none at all
        ggml.ggml_backend_load_all()
    if not ggml.ggml_backend_reg_by_name(b"Kiln") and not ggml.ggml_backend_load(bytes(_library.BACKEND)):
        _library.device(0)  # raises the cause, if that is the machine
        raise Error(f"the backend does not serve this {name}; standard error has the reason", "refused")
    model, settings = _SETTINGS[name]
    if not quiet:
        arguments = ", ".join(f"{key}={value!r}" for key, value in settings.items())
        print(f"kiln: {name} has a GPU; use it with {model}(..., {arguments})", file=sys.stderr)
    return dict(settings)
