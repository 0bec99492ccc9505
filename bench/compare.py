#!/usr/bin/env python3
"""Times models in a llama.cpp with kiln and with ggml-cuda, one after the other, and prints the table.

The models have real shapes and random weights. Together they take 150 GB. Needs the gguf package.
"""

import argparse
import json
import re
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from compare_cases import CASES, Case, Weights
from compare_encoders import time_encoder
from compare_report import Row, picture, table
from compare_server import time_server
from llama_cpp_host import Backend, Host, HostError, Run, add_host_arguments, kiln_backend, random_model

TABLE_MARKS = re.compile(r"(<!-- compare.py -->\n).*?(<!-- end -->)", re.DOTALL)


def file_of(weights: Weights, folder: Path) -> Path:
    layers = ["--layers", str(weights.layers)] if weights.layers else []
    path = folder / ("-".join([weights.shape, weights.format, *layers[1:]]) + ".gguf")
    return random_model(path, weights.shape, "--format", weights.format, *layers)


def speeds_in(case: Case, run: Run) -> dict[str, float]:
    """By the name of each test."""
    results: list[dict[str, Any]] = [json.loads(line) for line in re.findall(r"(?m)^\{.*\}$", run.output)]
    if case.sequences:  # the first of each pair has warmed up
        return {
            f"{result['pl']} sequences" if result["pl"] > 1 else "generation": result["speed_tg"] for result in results
        }
    several_batches = len({result["n_ubatch"] for result in results}) > 1
    speeds = {}
    for result in results:
        name = f"prompt of {result['n_prompt']}" if result["n_prompt"] else "generation"
        speeds[name + (f" in batches of {result['n_ubatch']}" if several_batches else "")] = result["avg_ts"]
    return speeds


def time_case(host: Host, backend: Backend, case: Case, model: Path) -> dict[str, float]:
    if case.medium:
        return time_encoder(host, backend, case, model)
    if case.clients:
        return time_server(host, backend, case, model)
    if case.sequences:
        counts = ",".join(f"{count},{count}" for count in case.sequences)
        program, options = "llama-batched-bench", ["-npl", counts, "-fit", "off", "--output-format", "jsonl"]
    else:
        program, options = "llama-bench", ["-o", "jsonl"]
    arguments = ["-m", str(model), "-fa", "auto", *options, *case.options.split()]
    run = host.run_warm(backend, host.program(program), *arguments, **case.variables)
    if run.status != 0:
        print(f"{case.name} fails with {backend.name} ({run.ending})", file=sys.stderr)
    return speeds_in(case, run)


def time_all(host: Host, backends: list[Backend], cases: list[Case], folder: Path) -> list[Row]:
    weights = list(dict.fromkeys(case.weights for case in cases))
    with ThreadPoolExecutor() as pool:
        files = dict(zip(weights, pool.map(lambda each: file_of(each, folder), weights), strict=True))
    rows = []
    for case in cases:
        able = [backend for backend in backends if case.has_peer or backend != host.peer]
        speeds = {backend.name: time_case(host, backend, case, files[case.weights]) for backend in able}
        print(case.name, json.dumps(speeds), file=sys.stderr, flush=True)
        for test in dict.fromkeys(test for tests in speeds.values() for test in tests):
            found = {name: tests[test] for name, tests in speeds.items() if test in tests}
            rows.append(Row(case.weights.title, ", ".join(filter(None, (test, case.setting))), found, case.has_peer))
        if not any(speeds.values()):
            rows.append(Row(case.weights.title, case.setting, {}))
    return rows


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_host_arguments(parser)
    names = [case.name for case in CASES]
    parser.add_argument("--only", type=str.lower, choices=names, action="append", help="may be repeated")
    parser.add_argument("--models", type=Path, help="a folder to keep the models in, for the next run")
    parser.add_argument("--before", type=Path, metavar="PLUGIN", help="an earlier build of kiln's backend, to time too")
    parser.add_argument(
        "--page", type=Path, help="a page of the manual, to write the table into and the picture beside"
    )
    arguments = parser.parse_args()
    if arguments.page and not (arguments.page.is_file() and TABLE_MARKS.search(arguments.page.read_text("utf-8"))):
        parser.error(f"{arguments.page} must be a page with the lines <!-- compare.py --> and <!-- end -->")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    cases = [case for case in CASES if case.name in (arguments.only or [case.name])]
    try:
        with tempfile.TemporaryDirectory() as folder:
            host = Host(arguments.programs, Path(folder))
            if host.peer is None:
                raise HostError(f"{host.programs} has no libggml-cuda.so; use scripts/install_llama_cpp.sh --cuda")
            backends = [kiln_backend(arguments.plugin), host.peer]
            timed = backends + ([kiln_backend(arguments.before, "before")] if arguments.before else [])
            card, *_ = [host.describe_device(backend) for backend in timed]  # each must show one
            models = (arguments.models or Path(folder)).resolve()
            models.mkdir(parents=True, exist_ok=True)
            rows = time_all(host, timed, cases, models)
        heading = f"Tokens a second on an {card}:\n\n"
        print(heading + table(rows, [backend.name for backend in timed]))
        if arguments.page:
            text = heading + table(rows, [backend.name for backend in backends])
            page = TABLE_MARKS.sub(lambda marks: f"{marks[1]}{text}\n{marks[2]}", arguments.page.read_text("utf-8"))
            arguments.page.write_text(page, "utf-8")
            arguments.page.with_suffix(".svg").write_text(picture(rows, card), "utf-8")
    except (HostError, OSError) as error:
        print(error, file=sys.stderr)
        return 2
    return 0 if all(row.is_complete for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
