"""What the tests inside llama.cpp share. KILN_TEST_BUILD names kiln's build, and KILN_TEST_HOST a folder with bin/."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ["KILN_TEST_BUILD"]).resolve()
HOST = Path(os.environ["KILN_TEST_HOST"]).resolve()
PLUGIN = BUILD / "libggml-cuda-kiln.so"
FAKE_GPU = {"LD_LIBRARY_PATH": str(BUILD / "fakes/gpu")}  # a driver that launches nothing


class InFolder(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.folder)
        self.variables = {name: value for name, value in os.environ.items() if not name.startswith("KILN_")}
        self.variables["KILN_CACHE_DIR"] = str(self.folder / "cache")
        if (BUILD / "toolkits/13.0").exists():
            self.variables["KILN_NVRTC"] = str(BUILD / "toolkits/13.0")

    def share_cache(self, name: str) -> None:
        """With the other tests of this build of the backend, which spares most of their time."""
        self.variables["KILN_CACHE_DIR"] = str(BUILD / f"test-caches/{PLUGIN.stat().st_mtime_ns}/{name}")

    def finish(self, program: str | Path, *arguments: str | Path, **variables: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [program, *arguments],
            cwd=self.folder,
            env=self.variables | variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            check=False,
        )

    def output(self, program: str | Path, *arguments: str | Path, **variables: str) -> str:
        done = self.finish(program, *arguments, **variables)
        self.assertEqual(done.returncode, 0, done.stdout[-3000:])
        return done.stdout

    def llama(self, tool: str, arguments: str, **variables: str) -> str:
        variables = {"GGML_BACKEND_PATH": str(PLUGIN), **variables}
        return self.output(HOST / f"bin/llama-{tool}", "-t", "1", *arguments.split(), **variables)

    def generate(self, *families: str, options: str = "") -> None:
        for family in families:
            self.output(sys.executable, SOURCE / "bench/random_model.py", family, family, *options.split())

    def need_gpu(self) -> None:
        if not json.loads(self.output(BUILD / "kiln", "doctor", "--json"))["gpus"]:
            self.skipTest("needs a GPU")


def main() -> None:
    """Exits with 77 if a test was skipped."""
    result = unittest.main(exit=False).result
    sys.exit(1 if not result.wasSuccessful() else 77 if result.skipped else 0)
