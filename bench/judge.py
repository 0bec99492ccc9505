#!/usr/bin/env python3
"""Checks kiln with the tests of a llama.cpp, and against the floor that it has reached before.

The status is 1 if a result is wrong, a test aborts, or kiln does less than the floor or the manual says. It is 2 if the tests could
not be run. Needs the gguf package.
"""

import argparse
import json
import os
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from judge_checks import Checks
from llama_cpp_host import SOURCE, Backend, Host, HostError, add_host_arguments, kiln_backend

Floor = dict[str, Any]


class Judge:
    """Each check prints its findings, adds to `problems`, and leaves what was reached in `reached`."""

    def __init__(self, checks: Checks, kiln: Backend, floor: Floor, checks_results: bool) -> None:
        self.checks, self.kiln, self.floor, self.checks_results = checks, kiln, floor, checks_results
        self.peer = checks.host.peer if checks_results else None
        self.reached = dict(floor)
        self.problems: list[str] = []

    def support(self) -> None:
        our_cases = self.checks.accepted(self.kiln)
        their_cases = self.checks.accepted(self.peer) if self.peer else []
        ours, theirs = (Counter(case.operation for case in cases) for cases in (our_cases, their_cases))
        declined = sorted(set(their_cases) - set(our_cases))
        self.problems += [f"ggml-cuda alone accepts {case}" for case in declined if case.is_promised]
        print(f"{'cases accepted':32}{'kiln':>8}{'ggml-cuda' if theirs else '':>12}")
        for name in sorted({*ours, *theirs}):
            print(f"{name:32}{ours[name]:8}{theirs[name] if theirs else '':12}")
        print(f"{'all':32}{ours.total():8}{theirs.total() if theirs else '':12}")
        for name, count in self.floor.get("accepted", {}).items():
            if ours[name] < count:
                self.problems.append(f"{name}: {ours[name]} cases are accepted, and the floor is {count}")
        self.reached["accepted"] = dict(ours)

    def operations(self) -> None:
        count, failed = self.checks.operations(self.kiln)
        print(f"{count} cases ran, and {len(failed)} failed")
        self.problems += [f"op case {case}" for case in failed]

    def architectures(self) -> None:
        before: dict[str, list[str]] = self.floor.get("architectures", {})
        results = self.checks.architectures(self.kiln, before, self.checks_results)
        self.problems += [f"{name}: {result.problem}" for name, result in results.items() if result.problem]
        self.problems += [f"{name}: it was skipped" for name in before if not results[name].ran]
        ran = {name: result for name, result in results.items() if result.ran}
        for name, result in ran.items():
            verdict = "FAILS" if result.problem else f"{result.error:.1e}" if self.checks_results else "loads"
            print(f"{name:20}{verdict:9}{'; '.join(result.left_to_cpu)}".rstrip())
            if more := set(result.left_to_cpu) - set(before.get(name, result.left_to_cpu)):
                self.problems.append(f"{name}: also leaves {'; '.join(sorted(more))} to the CPU")
        passed = [result for result in ran.values() if not result.problem]
        whole = sum(not result.left_to_cpu for result in passed)
        print(f"{len(passed)} of {len(ran)} pass, and {whole} leave nothing to the CPU")
        self.reached["architectures"] = {name: result.left_to_cpu for name, result in ran.items()}

    def split(self) -> None:
        results = self.checks.split(self.kiln, self.floor.get("architectures", {}))
        self.problems += [
            f"{name}, on two GPUs: {result.problem}" for name, result in results.items() if result.problem
        ]
        split = [result for result in results.values() if result.ran]
        print(
            f"{sum(not result.problem for result in split)} of the {len(split)} that llama.cpp splits by tensors pass"
        )
        if not split:
            self.problems.append("no architecture was split by tensors")

    def programs(self) -> None:
        ours = self.checks.programs(self.kiln)
        # The sampler's tests fail where sampling is left to the CPU, so only those of the floor must pass.
        theirs = self.checks.programs(self.peer) if self.peer and any(ours.values()) else {}
        for name, problem in ours.items():
            print(f"{name:52}{'FAILS' if problem else 'passes'}{', as with ggml-cuda' if theirs.get(name) else ''}")
            if problem and (name in self.floor.get("programs", ()) or not name.startswith("sampler")):
                self.problems.append(f"{name}: {problem}")
        self.problems += [f"{name}: it is gone" for name in self.floor.get("programs", ()) if name not in ours]
        self.reached["programs"] = sorted(name for name, problem in ours.items() if not problem)

    def caches(self) -> None:
        print(f"{'KL divergence from an f32 cache':32}{'CPU':>10}{'kiln':>10}")
        for kind, cache in self.checks.caches(self.kiln).items():
            print(f"{kind:32}{cache.on_cpu:10.5f}{cache.on_gpu:10.5f}")
            if not cache.is_right:
                self.problems.append(f"a cache of {kind}: divergence {cache.on_gpu}, where the CPU has {cache.on_cpu}")


CHECKS: dict[str, Callable[[Judge], None]] = {
    "support": Judge.support,
    "operations": Judge.operations,
    "architectures": Judge.architectures,
    "split": Judge.split,
    "programs": Judge.programs,
    "caches": Judge.caches,
}
WITHOUT_RESULTS = ("support", "architectures")


def floor_text(floor: Floor) -> str:
    """One line for each entry, so that a change reads well."""

    def part(value: dict[str, Any] | list[str]) -> str:
        if isinstance(value, dict):
            lines = [f"{json.dumps(key)}: {json.dumps(value[key])}" for key in sorted(value)]
            return "{\n    " + ",\n    ".join(lines) + "\n  }"
        return "[\n    " + ",\n    ".join(map(json.dumps, value)) + "\n  ]"

    return "{\n" + ",\n".join(f'  "{name}": {part(floor[name])}' for name in sorted(floor)) + "\n}\n"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_host_arguments(parser)
    parser.add_argument("--only", type=str.lower, choices=CHECKS, action="append", help="may be repeated")
    parser.add_argument("--floor", type=Path, default=SOURCE / "tests/ggml/floor.json")
    parser.add_argument("--record", type=Path, metavar="FILE", help="writes what was reached as a new floor")
    parser.add_argument("--jobs", type=int, default=os.cpu_count() or 1)
    parser.add_argument("--fake-gpu", action="store_true", help="the driver runs nothing, so results are not checked")
    arguments = parser.parse_args()
    possible = WITHOUT_RESULTS if arguments.fake_gpu else tuple(CHECKS)
    arguments.only = arguments.only or possible
    if not set(arguments.only) <= set(possible):
        parser.error(f"with --fake-gpu, only these can be checked: {', '.join(possible)}")
    if arguments.jobs < 1:
        parser.error("--jobs must be 1 or more")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")  # tests run side by side, so an idle thread must not spin
    try:
        floor = json.loads(arguments.floor.read_text(encoding="utf-8-sig"))
        with tempfile.TemporaryDirectory() as folder:
            host, kiln = Host(arguments.programs, Path(folder)), kiln_backend(arguments.plugin)
            print(f"kiln on an {host.describe_device(kiln)}, in {host.programs}")
            judge = Judge(Checks(host, arguments.jobs), kiln, floor, not arguments.fake_gpu)
            for name in dict.fromkeys(arguments.only):
                print(f"\n== {name}", flush=True)
                CHECKS[name](judge)
        print(f"\n{len(judge.problems)} problems", *judge.problems, sep="\n")
        if arguments.record:
            arguments.record.write_text(floor_text(judge.reached), encoding="utf-8")
    except json.JSONDecodeError as error:
        print(f"{arguments.floor} is not JSON ({error}); a file that holds {{}} is a floor of nothing", file=sys.stderr)
        return 2
    except (HostError, OSError) as error:
        print(error, file=sys.stderr)
        return 2
    return 1 if judge.problems else 0


if __name__ == "__main__":
    sys.exit(main())
