"""llama.cpp's own tests, each run with one backend and read into plain values."""

import csv
import math
import re
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from llama_cpp_host import SOURCE, Backend, Host, HostError, Run, random_model

Result = TypeVar("Result")
COLOURS = re.compile(r"\x1b\[[0-9;]*m")
SEED = "1"
TRAINING = re.compile(r".*_BACK|CROSS_ENTROPY_LOSS|OUT_PROD|OPT_STEP_.*")


@dataclass(frozen=True, order=True)
class OpCase:
    operation: str
    parameters: str

    def __str__(self) -> str:
        return f"{self.operation}({self.parameters})"

    @property
    def is_promised(self) -> bool:
        """Whether the manual says that kiln takes it where ggml-cuda does."""
        return not TRAINING.fullmatch(self.operation)


@dataclass(frozen=True)
class Architecture:
    problem: str  # empty if it passes
    ran: bool  # llama.cpp skips some
    error: float  # the largest normalised squared error against the CPU
    left_to_cpu: list[str]


@dataclass(frozen=True)
class Cache:
    """KL divergences from the CPU with an f32 cache."""

    on_cpu: float
    on_gpu: float

    @property
    def is_right(self) -> bool:
        return self.on_gpu <= 1.5 * self.on_cpu + 1e-4


def operation_cases(run: Run) -> list[dict[str, str]]:
    # The test prints what went wrong with a case before its row, on the same line.
    rows = [line[line.index('"') :] for line in run.output.splitlines() if line.count('","') >= 6]
    return list(csv.DictReader(rows))


def read_architecture(run: Run, checks_results: bool) -> Architecture:
    table = COLOURS.sub("", run.output)
    errors = [float(figure) for figure in re.findall(r"\(\s*(-?nan|inf|[0-9.]+e[-+][0-9]+)\)", table)]
    problem = ""
    if "Summary:" not in table or run.status not in (0, 1):
        problem = f"aborted ({run.ending})"
    elif checks_results and any(math.isnan(error) for error in errors):  # llama.cpp lets these pass
        problem = "NaN"
    elif checks_results and run.status != 0:
        problem = "; ".join(" ".join(row.split()) for row in table.splitlines() if "FAIL" in row)
    left = sorted(set(re.findall(r"kiln: (.*?) runs on the CPU", run.errors)))
    return Architecture(problem, "no tests executed" not in table, max(errors, default=0.0), left)


class Checks:
    def __init__(self, host: Host, jobs: int) -> None:
        self.host = host
        self.jobs = jobs

    def for_each(self, names: Iterable[str], check: Callable[[str], Result]) -> dict[str, Result]:
        names = list(names)
        with ThreadPoolExecutor(self.jobs) as pool:
            return dict(zip(names, pool.map(check, names), strict=True))

    def accepted(self, backend: Backend) -> list[OpCase]:
        """The op test's cases that the GPU computes."""
        arguments = ("support", "-b", backend.device, "--output", "csv")
        run = self.host.run(backend, self.host.program("test-backend-ops"), *arguments, KILN_GGML_DEBUG="no-cpu")
        if run.status != 0:
            raise HostError(f"test-backend-ops could not list what {backend.name} accepts ({run.ending})")
        return [OpCase(case["op_name"], case["op_params"]) for case in operation_cases(run) if case["supported"] == "1"]

    def operations(self, backend: Backend) -> tuple[int, list[str]]:
        """How many cases ran, and those that failed."""
        arguments = ("test", "-b", backend.device, "-j", str(self.jobs), "--output", "csv")
        run = self.host.run(backend, self.host.program("test-backend-ops"), *arguments)
        cases = [case for case in operation_cases(run) if case["supported"] == "1"]
        failed = [f"{case['op_name']}({case['op_params']})" for case in cases if case["error_message"]]
        if not failed and (run.status != 0 or not cases):
            failed.append(f"the test itself ({run.ending})")
        return len(cases), failed

    def run_whole(self, backend: Backend | None, program: Path, *arguments: str, **variables: str) -> Run:
        """The test of architectures may exit before its log is written, and is then run again."""
        for _ in range(10):
            run = self.host.run(backend, program, "-s", SEED, *arguments, **variables)
            if "Summary:" in run.output or run.status not in (0, 1):
                break
        return run

    def architectures(self, backend: Backend, known: Iterable[str], checks_results: bool) -> dict[str, Architecture]:
        """Each in a process of its own, so that an abort costs one result."""
        program = self.host.program("test-llama-archs")
        others = "^(?!({})$)".format("|".join(re.escape(name) for name in known))
        listing = self.run_whole(None, program, "-a", others, "-b", "CPU")
        new = re.findall(r"(?m)^\| *([^| ]+)\|[^|]*\| *(?:Dense|MoE)\|", listing.output)
        if "Summary:" not in listing.output:
            raise HostError(f"test-llama-archs fails on the CPU alone ({listing.ending})")

        def check(name: str) -> Architecture:
            run = self.run_whole(backend, program, "-a", f"^{re.escape(name)}$", "-b", backend.device)
            return read_architecture(run, checks_results)

        return self.for_each(sorted({*known, *new}), check)

    def split(self, backend: Backend, names: Iterable[str]) -> dict[str, Architecture]:
        """With kiln's GPU shown as two, and no device named, the test also splits each model by tensors."""
        program = self.host.program("test-llama-archs")

        def check(name: str) -> Architecture:
            run = self.run_whole(backend, program, "-a", f"^{re.escape(name)}$", KILN_GGML_DEBUG="twice")
            was_split = re.search(r"Meta\| *\w+\| *(OK|FAIL)", COLOURS.sub("", run.output)) is not None
            return replace(read_architecture(run, checks_results=True), ran=was_split)

        return self.for_each(names, check)

    def programs(self, backend: Backend) -> dict[str, str]:
        """The other tests, each with its problem or with none."""
        model = str(random_model(self.host.folder / "llama.gguf", "llama"))
        sampler = self.host.program("test-backend-sampler")
        names = re.findall(r"(?m)^  (test_\w+)$", self.host.run(None, sampler, model, "--test", "list").errors)
        threads = f"-m {model} -ngl 99 -p life -n 32 -c 256 -ub 32 -np 4 -t 2".split()
        commands = {f"sampler {name}": (sampler, [model, "--device", "gpu", "--test", name]) for name in names} | {
            "tensor": (self.host.program("test-backend-tensor"), []),
            "scheduler": (self.host.program("test-backend-sched"), []),
            "threads": (self.host.program("test-thread-safety"), threads),
        }

        def check(name: str) -> str:
            run = self.host.run(backend, commands[name][0], *commands[name][1])
            return "" if run.status == 0 else run.ending

        return self.for_each(commands, check)

    def caches(self, backend: Backend) -> dict[str, Cache]:
        """For every type of KV cache that this llama.cpp offers."""
        program = self.host.program("llama-perplexity")
        offer = re.search(
            r"--cache-type-k .*?allowed values: ([^(]*)", self.host.run(None, program, "-h").output, re.DOTALL
        )
        if offer is None:
            raise HostError("llama-perplexity -h does not list the types of KV cache")
        model = random_model(self.host.folder / "mistral.gguf", "mistral", "--format", "F16")
        common = ["-m", str(model), "-f", str(SOURCE / "LICENSE"), "--kl-divergence-base", f"{model}.logits"]
        common += ["-c", "256", "-b", "32", "--chunks", "3", "-t", "2", "-fa", "on", "-fit", "off"]
        self.host.run(None, program, *common, "-ctk", "f32", "-ctv", "f32")

        def divergence(where: Backend | None, kind: str) -> float:
            run = self.host.run(where, program, *common, "--kl-divergence", "-ctk", kind, "-ctv", kind)
            # llama.cpp may exit before its last lines are written, so this is the figure after the second chunk.
            row = re.search(r"(?m)^ +2 +.*±.*", run.output)
            return float(re.findall(r"(\S+) ±", row[0])[2]) if row and run.status == 0 else math.nan

        return self.for_each(
            re.findall(r"\w+", offer[1]), lambda kind: Cache(divergence(None, kind), divergence(backend, kind))
        )
