"""How the backend comes into llama.cpp, what it tells the user, and how it ends after a fault. None needs a GPU."""

import json
import os
import re
import shutil
import signal
import sys

from in_llama_cpp import BUILD, FAKE_GPU, HOST, PLUGIN, InFolder, main

LIBRARIES = HOST / "lib" if (HOST / "lib").exists() else HOST / "bin"
GENERATE = "-m llama -p 0 -n 2 -r 1 -fa 1"

# As a binding does it: by files, with no name made global.
BINDING = """
import ctypes, sys
for folder in sys.argv[2:]:
    ggml = ctypes.CDLL(folder + "/libggml.so")
    ggml.ggml_backend_load.restype = ctypes.c_void_p
    print("loaded" if ggml.ggml_backend_load(sys.argv[1].encode()) else "declined")
"""


class Loading(InFolder):
    def bench(self, **variables: str) -> str:
        self.generate("llama")
        return self.llama("bench", f"{GENERATE} -v", **variables)

    def assert_takes_no_weights(self, log: str, why: str) -> None:
        self.assertRegex(log, f"(?s)kiln: not used: .*{why}")
        self.assertNotIn("Kiln0", log)
        self.assertIn("tg2", log)

    def test_without_a_gpu_it_says_so_and_the_cpu_runs_the_model(self) -> None:
        self.assert_takes_no_weights(self.bench(CUDA_VISIBLE_DEVICES=""), "(driver|GPU)")

    def test_with_neither_compiler_nor_cache_it_takes_no_weights(self) -> None:
        self.assert_takes_no_weights(self.bench(KILN_COMPILE="never", **FAKE_GPU), "kiln warm")

    def test_with_a_compiler_that_is_too_old_it_takes_no_weights(self) -> None:
        log = self.bench(KILN_NVRTC=str(BUILD / "fakes/nvrtc_old"), **FAKE_GPU)
        self.assert_takes_no_weights(log, "NVRTC 11.5, and kiln needs 11.6")

    def devices(self, **variables: str) -> tuple[list[str], str]:
        log = self.output(HOST / "bin/llama-bench", "--list-devices", **FAKE_GPU, **variables)
        return re.findall(r"(?m)^ +(\w+): NVIDIA", log), log

    def test_an_integrated_gpu_has_the_memory_that_the_host_can_spare(self) -> None:
        _, log = self.devices(GGML_BACKEND_PATH=str(PLUGIN), FAKE_INTEGRATED="1")
        total, free = map(int, re.findall(r"Kiln0.*\((\d+) MiB, (\d+) MiB free", log)[0])
        self.assertEqual(total, 1 << 26)
        self.assertTrue(0 < free <= os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 20, free)

    def test_found_by_its_name_it_comes_first_and_ggml_cuda_stays(self) -> None:
        shutil.copy(PLUGIN, self.folder)
        self.assertEqual(self.devices()[0], ["Kiln0"])
        shutil.copy(BUILD / "fakes/ggml_cuda/libggml-cuda.so", self.folder)
        devices, log = self.devices()
        self.assertEqual(devices, ["Kiln0", "CUDA0"])
        self.assertNotIn("kiln:", log)

    def test_named_by_the_variable_it_says_that_ggml_cuda_comes_first(self) -> None:
        shutil.copy(BUILD / "fakes/ggml_cuda/libggml-cuda.so", self.folder)
        devices, log = self.devices(GGML_BACKEND_PATH=str(PLUGIN))
        self.assertEqual(devices, ["CUDA0", "Kiln0"])
        self.assertRegex(log, "kiln: CUDA0 comes first .* --device Kiln0")

    def renamed_ggml(self, stem: str) -> str:
        """As a repaired wheel has it: the files, and the names inside them, start otherwise."""
        folder = self.folder / stem
        folder.mkdir()
        for library in LIBRARIES.iterdir():
            name = library.name.replace("libggml", f"lib{stem}")
            if name == library.name:
                (folder / name).symlink_to(library)
            elif library.is_symlink():
                (folder / name).symlink_to(library.readlink().name.replace("libggml", f"lib{stem}"))
            else:
                (folder / name).write_bytes(library.read_bytes().replace(b"libggml", f"lib{stem}".encode()))
        (folder / "libggml.so").symlink_to(f"lib{stem}.so")
        return str(folder)

    def test_it_finds_a_ggml_whose_files_are_renamed_and_serves_no_second_one(self) -> None:
        log = self.output(sys.executable, "-c", BINDING, PLUGIN, *map(self.renamed_ggml, ("a1b2", "c3d4")), **FAKE_GPU)
        self.assertEqual(re.findall("(?m)^(?:loaded|declined)$", log), ["loaded", "declined"])
        self.assertIn("kiln: not used by a second copy of ggml", log)


class Linking(InFolder):
    def test_it_can_be_linked_in(self) -> None:
        self.assertEqual(self.output(BUILD / "linked_ggml", **FAKE_GPU).strip(), "Kiln0")


class Messages(InFolder):
    """llama-cli shows only errors, and before it loads a model it makes a muted trial."""

    def chat(self, arguments: str, **variables: str) -> str:
        return self.llama("cli", f"{arguments} -p hi -n 1 -c 256 --single-turn", **FAKE_GPU, **variables)

    def test_it_says_once_that_it_compiles_and_what_runs_on_the_cpu(self) -> None:
        self.generate("llama")
        log = self.chat("-m llama -dev Kiln0", KILN_GGML_DEBUG="decline=rope")
        self.assertEqual(log.count("kiln: compiling"), 1, log)
        self.assertEqual(log.count("kiln: ROPE runs on the CPU"), 1, log)
        self.assertNotIn("kiln:", self.chat("-m llama -dev Kiln0", KILN_GGML_DEBUG="decline=rope", KILN_LOG="error"))

    def test_it_says_once_why_it_is_not_used(self) -> None:
        self.generate("llama")
        log = self.llama("bench", GENERATE, GGML_OP_OFFLOAD_MIN_BATCH="many", **FAKE_GPU)
        self.assertEqual(log.count("kiln: not used: GGML_OP_OFFLOAD_MIN_BATCH is 'many'"), 1, log)


class Trials(InFolder):
    def run_as_ada(self, **variables: str) -> str:
        return self.llama("bench", GENERATE, KILN_TARGET="89", **FAKE_GPU, **variables)

    def findings(self) -> list[str]:
        entries = json.loads(self.output(BUILD / "kiln", "cache", "list", "--json"))["entries"]
        return [entry["name"] for entry in entries if entry["target"] == "findings"]

    def basis(self, **variables: str) -> str:
        arguments = ["explain", "matmul", "--type", "q8_0", "--n", "512", "--k", "512", "--json"]
        return json.loads(self.output(BUILD / "kiln", *arguments, **variables))["plans"][0]["basis"]

    def test_an_unknown_gpu_is_always_checked_and_tuned_once_for_all_who_get_its_bundle(self) -> None:
        self.generate("llama", options="--format Q8_0")
        self.assertNotIn("timing kernels", self.run_as_ada(KILN_TUNE="off"))
        self.assertEqual({name.split()[0] for name in self.findings()}, {"check"})
        self.assertNotIn("timing kernels", self.run_as_ada(KILN_COMPILE="never"))
        self.assertEqual(self.basis(KILN_TARGET="89", **FAKE_GPU), "guessed")
        log = self.run_as_ada()
        self.assertIn("timing kernels", log)
        self.assertNotIn("could not be timed", log)
        self.assertIn("tuning of q8_0 matmul of 1 token", self.findings())
        self.assertEqual(self.basis(KILN_TARGET="89", **FAKE_GPU), "measured")
        self.output(BUILD / "kiln", "cache", "export", "bundle", "--target", "89")
        self.variables["KILN_CACHE_DIR"] = str(self.folder / "elsewhere")
        self.output(BUILD / "kiln", "cache", "import", "bundle")
        self.assertNotRegex(self.run_as_ada(), "kiln: (timing kernels|kernels could not be timed)")


class Faults(InFolder):
    def test_a_fault_that_ggml_cannot_hear_of_ends_the_program_with_its_cause(self) -> None:
        self.generate("llama")
        self.share_cache("any")
        variables = {"GGML_BACKEND_PATH": str(PLUGIN), "GGML_NO_BACKTRACE": "1", "FAKE_LAUNCHES_UNTIL_FAULT": "40"}
        done = self.finish(HOST / "bin/llama-bench", *GENERATE.split(), **variables, **FAKE_GPU)
        self.assertEqual(done.returncode, -signal.SIGABRT, done.stdout)
        self.assertRegex(done.stdout, "Kiln0 cannot go on, since .*CUDA_ERROR_ILLEGAL_ADDRESS")


if __name__ == "__main__":
    main()
