#!/usr/bin/env python3
"""Times llama-completion from its start to its first token, with kiln's cache empty and then filled.

Needs the gguf package.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from llama_cpp_host import Backend, Host, HostError, add_host_arguments, environment_for, kiln_backend, random_model

PROMPT = "0123456789" * 2 + "01234567"  # with the start and the three bytes of a blank, 32 tokens of a random model


def seconds_to_first_token(host: Host, backend: Backend, model: Path, cache: Path) -> float:
    options = ["-dev", backend.device, "-c", "4096", "-n", "1", "-no-cnv", "--ignore-eos", "--no-display-prompt"]
    command = [str(host.program("llama-completion")), "-m", str(model), "-p", PROMPT, *options]
    environment = environment_for(backend) | {"KILN_CACHE_DIR": str(cache)}
    log = host.folder / "log"
    start = time.monotonic()
    with (
        log.open("wb") as errors,
        subprocess.Popen(
            command, env=environment, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors
        ) as run,
    ):
        first = run.stdout.read(1) if run.stdout else b""
        seconds = time.monotonic() - start  # the program's end waits for the compiles that are under way
        run.communicate()
    if run.returncode != 0 or not first:
        raise HostError(f"llama-completion gave no token: {log.read_text(errors='replace')[-500:]}")
    return seconds


def time_model(host: Host, backend: Backend, model: Path, runs: int) -> tuple[float, float]:
    """The medians with an empty cache, and with the one that it has left."""
    empty, warm = [], []
    for _ in range(runs):
        with tempfile.TemporaryDirectory(dir=host.folder) as cache:
            empty.append(seconds_to_first_token(host, backend, model, Path(cache)))
            warm.append(seconds_to_first_token(host, backend, model, Path(cache)))
    return statistics.median(empty), statistics.median(warm)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_host_arguments(parser)
    parser.add_argument("models", nargs="+", help="GGUF files, or names that random_model.py knows")
    parser.add_argument("--cores", type=int, default=8, help="to run on")
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    cores = sorted(os.sched_getaffinity(0))
    if not 1 <= arguments.cores <= len(cores) or arguments.runs < 1:
        parser.error(f"--cores must be from 1 to {len(cores)}, and --runs 1 or more")
    os.sched_setaffinity(0, cores[: arguments.cores])
    try:
        with tempfile.TemporaryDirectory() as folder:
            host, backend = Host(arguments.programs, Path(folder)), kiln_backend(arguments.plugin)
            print(f"Seconds on an {host.describe_device(backend)} and {arguments.cores} cores:\n")
            print("| Model | Empty cache | Warm cache |\n|---|---|---|")
            for name in arguments.models:
                model = Path(name) if name.endswith(".gguf") else random_model(Path(folder) / f"{name}.gguf", name)
                empty, warm = time_model(host, backend, model.resolve(), arguments.runs)
                print(f"| {model.stem} | {empty:.1f} | {warm:.1f} |", flush=True)
    except (HostError, OSError) as error:
        print(error, file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
