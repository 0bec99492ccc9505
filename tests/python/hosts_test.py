"""kiln.enable() in the packages that it serves, on the fake driver."""

import os
import subprocess
import sys
import unittest
from unittest import mock

from support import BUILD, SOURCE, main

import kiln


def run(script, package, **variables):
    """In a process that has this folder of packages."""
    environment = os.environ | variables | {"PYTHONPATH": f"{os.environ['PYTHONPATH']}:{package}"}
    command = [sys.executable, "-c", script]
    return subprocess.run(command, env=environment, capture_output=True, text=True, errors="replace", check=False)


class Choice(unittest.TestCase):
    def test_no_package_or_two_or_another_is_an_error(self):
        with self.assertRaisesRegex(kiln.Error, "name llama_cpp or pywhispercpp"):
            kiln.enable("torch")
        with mock.patch("importlib.util.find_spec", return_value=None), self.assertRaisesRegex(kiln.Error, "install"):
            kiln.enable()
        with mock.patch.dict(sys.modules, llama_cpp=None, pywhispercpp=None):
            with self.assertRaisesRegex(kiln.Error, "name it"):
                kiln.enable()
            with self.assertRaisesRegex(kiln.Error, "llama_cpp cannot be imported"):
                kiln.enable("Llama-CPP-Python")


class LlamaCppPython(unittest.TestCase):
    def test_a_model_generates_on_the_gpu(self):
        host = BUILD / "hosts/llama.cpp-1.0"
        if not (host / "python").exists():
            self.skipTest("needs scripts/install_llama_cpp.sh")
        subprocess.run([sys.executable, SOURCE / "bench/random_model.py", "llama", "m.gguf"], check=True)
        script = (
            "import kiln, llama_cpp\n"
            "kiln.enable()\n"
            "model = llama_cpp.Llama('m.gguf', n_threads=1, **kiln.enable(quiet=True))\n"
            "model.eval([1, 2, 3])\n"
        )
        cpu = str(host / "bin/libggml-cpu.so")  # this build has it as a file of its own
        done = run(script, host / "python", GGML_BACKEND_PATH=cpu, KILN_GGML_DEBUG="steps")
        self.assertEqual(done.returncode, 0, done.stderr[-3000:])
        self.assertEqual(done.stderr.count("Llama(..., n_gpu_layers=-1, flash_attn=True)"), 1)
        self.assertEqual(done.stderr.count("using device Kiln"), 1)
        self.assertRegex(done.stderr, "nodes are .* attention")


class Pywhispercpp(unittest.TestCase):
    def setUp(self):
        if not (BUILD / "pywhispercpp").exists():
            self.skipTest("needs the pywhispercpp that ./test installs")

    def test_its_renamed_ggml_gets_the_gpu(self):
        script = (
            "import ctypes, kiln, _pywhispercpp\n"
            "print(kiln.enable()['context_params'])\n"
            "print(bool(ctypes.CDLL(_pywhispercpp.__file__).ggml_backend_dev_by_name(b'Kiln0')))\n"
        )
        done = run(script, BUILD / "pywhispercpp")
        self.assertEqual(done.stdout, "{'use_gpu': True, 'flash_attn': True}\nTrue\n", done.stderr)

    def test_with_no_gpu_the_cause_is_raised(self):
        done = run("import kiln; kiln.enable()", BUILD / "pywhispercpp", LD_LIBRARY_PATH="", CUDA_VISIBLE_DEVICES="")
        self.assertRegex(done.stderr, "kiln.*Error: .*(driver|GPU)")


if __name__ == "__main__":
    main()
