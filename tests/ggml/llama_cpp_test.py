"""llama_cpp_test.py BUILD CASE: the backend inside the llama.cpp in BUILD/llama.cpp. Exits with 77 if CASE is skipped.

Only Logits needs a GPU. The others run on a driver that launches nothing.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(sys.argv.pop(1)).resolve()
PLUGIN = BUILD / "libggml-cuda-kiln.so"
FAKE_GPU = {"LD_LIBRARY_PATH": str(BUILD / "fakes/gpu")}

# What one token's layer must be fused into.
PLAIN = "norm+product|product|product rope|rope+store|store attention product+residual"
FAMILIES = {
    "llama": f"{PLAIN} norm+product+gate product+residual",
    "mistral": f"{PLAIN} norm+product+gate product+residual",
    "qwen2": "norm+product+bias|product+bias|product+bias rope|rope+store|store attention",
    "qwen3": "norm+product|product|product norm+rope|norm+rope+store|store attention",
    "gemma2": "attention product norm+weight+bias norm+product+gate product norm+weight+bias",
    "gemma3": "norm+rope|norm+rope+store|store attention product norm+weight+bias",
    "qwen3-moe": "product route experts+gate experts combine+residual",
    "gpt-oss": "product+bias route experts+bias+gate experts+bias combine+residual",
}
SETTINGS = [
    "-fa on -b 128",
    "-fa on -b 1",
    "-fa off -b 4",
    "-fa on -b 1 -ctk q8_0 -ctv q8_0",
    "-fa on -b 256 -ngl 2",
    "-fa on -b 64 -ngl 99 --cpu-moe",
    "-fa on -b 32 -ub 16 -dev Kiln0,Kiln1 -ts 1,1",
]


class InFolder(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.folder)
        self.variables = {name: value for name, value in os.environ.items() if not name.startswith("KILN_")}
        self.variables["KILN_CACHE_DIR"] = str(self.folder / "cache")
        if (BUILD / "toolkits/13.0").exists():
            self.variables["KILN_NVRTC"] = str(BUILD / "toolkits/13.0")

    def output(self, program: str | Path, *arguments: str | Path, **variables: str) -> str:
        done = subprocess.run(
            [program, *arguments],
            cwd=self.folder,
            env=self.variables | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            check=False,
        )
        self.assertEqual(done.returncode, 0, done.stdout[-3000:])
        return done.stdout

    def llama(self, tool: str, arguments: str, **variables: str) -> str:
        variables = {"GGML_BACKEND_PATH": str(PLUGIN), **variables}
        return self.output(BUILD / f"llama.cpp/bin/llama-{tool}", "-t", "1", *arguments.split(), **variables)

    def generate(self, *families: str) -> None:
        for family in families:
            self.output(sys.executable, SOURCE / "bench/random_model.py", family, family)

    def warm_all(self, *options: str) -> None:
        self.generate(*FAMILIES)
        models = [f"--model={family}" for family in FAMILIES]
        self.output(BUILD / "kiln", "warm", "--kv-type", "f16,q8_0", *models, *options)
        self.variables["KILN_COMPILE"] = "never"


class Loading(InFolder):
    def bench(self, **variables: str) -> str:
        self.generate("llama")
        return self.llama("bench", "-m llama -p 0 -n 2 -r 1 -fa 1 -v", **variables)

    def test_without_a_gpu_it_says_so_and_the_cpu_runs_the_model(self) -> None:
        log = self.bench(CUDA_VISIBLE_DEVICES="")
        self.assertRegex(log, "kiln: not used: .*(driver|GPU)")
        self.assertIn("tg2", log)

    def test_with_neither_compiler_nor_cache_it_takes_no_weights(self) -> None:
        log = self.bench(KILN_COMPILE="never", **FAKE_GPU)
        self.assertRegex(log, "(?s)kiln: not used: .*kiln warm")
        self.assertNotIn("Kiln0", log)
        self.assertIn("tg2", log)

    def test_it_is_found_by_its_name_and_says_that_it_compiles(self) -> None:
        shutil.copy(PLUGIN, self.folder)
        self.generate("llama")
        log = self.output(BUILD / "llama.cpp/bin/llama-bench", "-m", "llama", "-p", "0", "-n", "2", "-v", **FAKE_GPU)
        self.assertRegex(log, r"kiln: compiling \d+ kernels")
        self.assertIn("Kiln0 model buffer", log)

    def test_it_can_be_linked_in(self) -> None:
        self.assertEqual(self.output(BUILD / "linked_ggml", **FAKE_GPU).strip(), "Kiln0")


def perplexity(family: str, setting: str) -> str:
    return f"-m {family} -f {SOURCE / 'docs/commands.md'} -c 128 --chunks 2 -fit off --no-warmup {setting}"


def devices_for(setting: str) -> tuple[str, str]:
    """The options, and what to add to KILN_GGML_DEBUG."""
    return (setting, "twice") if "-dev" in setting else (f"{setting} -dev Kiln0", "")


class Graphs(InFolder):
    def test_each_family_is_fused_and_runs_wholly_on_what_was_warmed(self) -> None:
        self.warm_all("--target", "90")
        for family, layer in FAMILIES.items():
            for setting in SETTINGS:
                with self.subTest(family=family, setting=setting):
                    options, debug = devices_for(setting)
                    log = self.llama(
                        "perplexity",
                        perplexity(family, f"{options} -lv 4"),
                        KILN_GGML_DEBUG=f"steps,{debug}",
                        **FAKE_GPU,
                    )
                    self.assertEqual(re.findall("kiln: (?:left to|a graph runs unfused).*", log), [])
                    if "-ngl" not in setting:
                        self.assertIn(f"graph splits = {3 if debug else 2}", log)
                    if setting == "-fa on -b 1":
                        self.assertIn(layer, log)


class Logits(InFolder):
    def divergences(self, family: str) -> list[float]:
        base = f"--kl-divergence-base {family}.logits"
        self.llama("perplexity", perplexity(family, f"{base} -b 128 -dev none"), CUDA_VISIBLE_DEVICES="")
        found = []
        for options, debug in map(devices_for, SETTINGS):
            log = self.llama(
                "perplexity", perplexity(family, f"{base} --kl-divergence {options}"), KILN_GGML_DEBUG=debug
            )
            # The divergence of the first chunk: llama.cpp may exit before its last lines are written.
            figures = re.findall(r"(\S+) ±", re.findall(r"(?m)^ +1 +.*±.*", log)[0])
            found.append(float(figures[2]))
        return found

    def test_each_family_agrees_with_the_cpu(self) -> None:
        if not json.loads(self.output(BUILD / "kiln", "doctor", "--json"))["gpus"]:
            self.skipTest("needs a GPU")
        self.warm_all()
        with ThreadPoolExecutor() as pool:
            for family, found in zip(FAMILIES, pool.map(self.divergences, FAMILIES), strict=True):
                print(family, found)
                # The CPU rounds activations to 8 bits, which now and then changes a choice of experts.
                self.assertLess(max(found), 1e-2 if family == "qwen3-moe" else 1e-3, family)


if __name__ == "__main__":
    result = unittest.main(exit=False).result
    sys.exit(1 if not result.wasSuccessful() else 77 if result.skipped else 0)
