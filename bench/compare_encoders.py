"""Times an encoder of images or sound, for compare.py."""

import random
import re
import statistics
import sys
import wave
from pathlib import Path

from compare_cases import Case
from llama_cpp_host import Backend, Host, random_model
from model_encoders import TEXT_MODEL

INPUTS = 16  # the first half warms up
PIXELS = 64  # along each side; llama.cpp scales an image to the encoder's size
SAMPLE_RATE = 16000


def write_noise(path: Path, medium: str, seed: int) -> None:
    noise = random.Random(seed)
    if medium == "image":
        path.write_bytes(f"P6 {PIXELS} {PIXELS} 255\n".encode() + noise.randbytes(3 * PIXELS * PIXELS))
        return
    with wave.open(str(path), "wb") as sound:  # a second, which llama.cpp pads to the encoder's thirty
        sound.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
        sound.writeframes(noise.randbytes(2 * SAMPLE_RATE))


def time_encoder(host: Host, backend: Backend, case: Case, encoder: Path) -> dict[str, float]:
    """llama-mtmd-cli tells each input's time from a clock of whole milliseconds, so the mean of several is taken."""
    text_model = random_model(encoder.with_name(f"{TEXT_MODEL}.gguf"), TEXT_MODEL)
    arguments: list[str | Path] = ["-m", text_model, "--mmproj", encoder, "--chat-template", "gemma", "-c", "16384"]
    for seed in range(INPUTS):
        noise = host.folder / f"{case.medium}-{seed}"
        write_noise(noise, case.medium, seed)
        arguments += [f"--{case.medium}", noise]
    arguments += ["-p", "hello", "-n", "1", "-lv", "4"]
    run = host.run_warm(backend, host.program("llama-mtmd-cli"), *arguments)
    times = [int(time) for time in re.findall(r"batch encoding done in (\d+) ms", run.errors)]
    if run.status != 0 or len(times) != INPUTS:
        print(f"{case.name} fails with {backend.name} ({run.ending})", file=sys.stderr)
        return {}
    return {"encoding": 1000 * case.positions / statistics.mean(times[INPUTS // 2 :])}
