"""Times llama-server under a ragged load, for compare.py."""

import contextlib
import http.client
import json
import random
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from compare_cases import Case
from llama_cpp_host import Backend, Host, random_model

PROMPT_TOKENS = (20, 1500)
GENERATED_TOKENS = (16, 200)
LONGEST_PAUSE = 0.1  # seconds between a client's requests
REQUESTS = 5  # of each client
WORDS = range(300, 1000)  # tokens that every model of random_model.py has
LOADING_SECONDS = 300


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def wait_until_loaded(server: subprocess.Popen[bytes], port: int) -> None:
    deadline = time.monotonic() + LOADING_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(OSError), contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as link:
            link.request("GET", "/health")
            if link.getresponse().status == http.client.OK:
                return
        time.sleep(0.1)
    raise ConnectionError("the server did not load its model")


def complete(port: int, prompt: list[int], tokens: int) -> int:
    """Streams the answer, and gives the number of its tokens."""
    body = {"prompt": prompt, "n_predict": tokens, "stream": True, "ignore_eos": True, "cache_prompt": False, "seed": 1}
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as link:
        link.request("POST", "/completion", json.dumps(body))
        events = [line.removeprefix(b"data:") for line in link.getresponse() if line.startswith(b"data:")]
    last = json.loads(events[-1]) if events else {}
    if not last.get("stop"):
        raise ConnectionError(f"an answer ended with {last}")
    return int(last["tokens_predicted"])


def tokens_a_second(port: int, clients: int, requests: int, seed: str) -> float:
    def client(number: int) -> int:
        draw, generated = random.Random(f"{seed} {number}"), 0
        for _ in range(requests):
            time.sleep(draw.uniform(0, LONGEST_PAUSE))
            prompt = draw.choices(WORDS, k=draw.randint(*PROMPT_TOKENS))
            generated += complete(port, prompt, draw.randint(*GENERATED_TOKENS))
        return generated

    start = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        return sum(pool.map(client, range(clients))) / (time.perf_counter() - start)


def time_server(host: Host, backend: Backend, case: Case, model: Path) -> dict[str, float]:
    """Generated tokens over the time until the last client has finished. A shorter round warms up first."""
    port, log = free_port(), host.folder / "server.log"
    arguments = ["-m", str(model), "--host", "127.0.0.1", "--port", str(port), "-np", str(case.clients)]
    if case.lora:
        adapter = model.with_name(f"{model.stem}-lora-{case.lora}.gguf")
        arguments += ["--lora", str(random_model(adapter, case.weights.shape, "--lora", str(case.lora)))]
    with host.serve(backend, host.program("llama-server"), log, *arguments, *case.options.split()) as server:
        try:
            wait_until_loaded(server, port)
            tokens_a_second(port, case.clients, 1, "warm-up")
            return {f"{case.clients} clients": tokens_a_second(port, case.clients, REQUESTS, "timed")}
        except (OSError, http.client.HTTPException) as error:
            ending = " | ".join(log.read_text(errors="replace").splitlines()[-4:])
            print(f"{case.name} fails with {backend.name} ({error}: {ending})", file=sys.stderr)
            return {}
