"""Runs the programs of a llama.cpp that loads its backends at run time, with one GPU backend at a time."""

import argparse
import contextlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[1]
NO_GPU_BACKENDS = ("libggml-base", "libggml-cpu")
MOST_WARMING_RUNS = 40


class HostError(Exception):
    """Says what is missing, and what to do."""


@dataclass(frozen=True)
class Backend:
    name: str
    library: Path
    device: str


@dataclass(frozen=True)
class Run:
    status: int | None  # negative for a signal; none if it was stopped for taking too long
    output: str
    errors: str

    @property
    def ending(self) -> str:
        how = "it timed out" if self.status is None else f"status {self.status}"
        return f"{how}: " + " | ".join(self.errors.strip().splitlines()[-4:])


def environment_for(backend: Backend | None) -> dict[str, str]:
    others = {name: value for name, value in os.environ.items() if name != "GGML_BACKEND_PATH"}
    return others | ({"GGML_BACKEND_PATH": str(backend.library)} if backend else {})


class Host:
    """ggml loads every backend that lies beside a program, so the programs are copied to a folder that has none."""

    def __init__(self, programs: Path, folder: Path) -> None:
        if not (programs / "libggml-base.so").exists():
            raise HostError(f"{programs} is not the bin folder of a llama.cpp; scripts/install_llama_cpp.sh makes one")
        self.programs = programs.resolve()
        self.folder = folder
        (folder / "bin").mkdir()
        for library in self.programs.glob("lib*.so*"):
            if not library.name.startswith("libggml-") or library.name.startswith(NO_GPU_BACKENDS):
                (folder / "bin" / library.name).symlink_to(library)

    @property
    def peer(self) -> Backend | None:
        library = self.programs / "libggml-cuda.so"
        return Backend("ggml-cuda", library, "CUDA0") if library.exists() else None

    def program(self, name: str) -> Path:
        """Not safe across threads at the first call for a name."""
        copy = self.folder / "bin" / name
        if not copy.exists():
            if not (self.programs / name).exists():
                raise HostError(f"{self.programs} has no {name}; scripts/install_llama_cpp.sh builds all the programs")
            shutil.copy(self.programs / name, copy)
        return copy

    def run_warm(self, backend: Backend, program: Path, *arguments: str | Path, **variables: str) -> Run:
        """Runs it until no compile takes the host's cores. A program's end drops the compiles that have not begun."""
        variables["KILN_LOG"] = "warn"  # its warnings tell what kiln does
        debug = (variables.get("KILN_GGML_DEBUG", os.environ.get("KILN_GGML_DEBUG")), "no-yield")
        eager = variables | {"KILN_GGML_DEBUG": ",".join(filter(None, debug))}
        if backend != self.peer and backend.device in self.list_devices(backend, **eager).output:
            variables = eager  # an earlier build refuses the word, and then shows no device
        for _ in range(MOST_WARMING_RUNS):
            run = self.run(backend, program, *arguments, **variables)
            if refusal := re.search("kiln: not used.*", run.errors):
                raise HostError(f"{program.name} ran on the CPU, not with {backend.library} ({refusal[0]})")
            if "kiln: compiling" not in run.errors:
                return run
        raise HostError(f"kiln still compiles after {MOST_WARMING_RUNS} runs of {program.name}; is its cache writable?")

    def run(self, backend: Backend | None, program: Path, *arguments: str | Path, **variables: str) -> Run:
        """With no backend, the CPU is alone."""
        # llama.cpp's tests give their temporary files fixed names.
        with tempfile.TemporaryDirectory(dir=self.folder) as own:
            try:
                done = subprocess.run(
                    [program, *arguments],
                    cwd=own,
                    env=environment_for(backend) | variables | {"TMPDIR": own},
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    text=True,
                    errors="replace",
                    timeout=3600,
                    check=False,
                )
            except subprocess.TimeoutExpired:
                return Run(None, "", "")
        return Run(done.returncode, done.stdout, done.stderr)

    @contextlib.contextmanager
    def serve(self, backend: Backend, program: Path, log: Path, *arguments: str) -> Iterator[subprocess.Popen[bytes]]:
        """The program runs until the block ends."""
        command, environment = [str(program), *arguments], environment_for(backend)
        with (
            log.open("wb") as output,
            subprocess.Popen(command, cwd=self.folder, env=environment, stdout=output, stderr=output) as server,
        ):
            try:
                yield server
            finally:
                server.kill()

    def list_devices(self, backend: Backend, **variables: str) -> Run:
        return self.run(backend, self.program("llama-bench"), "--list-devices", **variables)

    def describe_device(self, backend: Backend) -> str:
        """The name of the backend's first GPU."""
        run = self.list_devices(backend)
        found = re.search(rf"{backend.device}: (.*) \(", run.output)
        if found is None:
            raise HostError(f"{backend.library} shows no {backend.device} ({run.ending})")
        return found[1]


def random_model(path: Path, name: str, *options: str) -> Path:
    """Writes the file unless it is there."""
    if not path.exists():
        command = [sys.executable, str(SOURCE / "bench/random_model.py"), name, str(path), *options]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise HostError(f"random_model.py failed: {done.stderr.strip()}")
    return path


def kiln_backend(plugin: Path, name: str = "kiln") -> Backend:
    if not plugin.is_file():
        raise HostError(f"there is no {plugin}; ./run builds the backend")
    return Backend(name, plugin.resolve(), "Kiln0")


def add_host_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("programs", type=Path, help="llama.cpp's bin folder, with libggml-cuda.so to compare with")
    parser.add_argument("--plugin", type=Path, default=SOURCE / "build/libggml-cuda-kiln.so", help="kiln's backend")
