"""How the benchmarks run llama.cpp."""

import os
import sys
from pathlib import Path
from unittest import mock

from in_llama_cpp import FAKE_GPU, HOST, PLUGIN, SOURCE, InFolder, main

sys.path.append(str(SOURCE / "bench"))
from llama_cpp_host import Backend, Host, HostError, Run, kiln_backend


class Listening(Host):
    """Notes the last run's switches. With a `refused` word, the backend acts as a build that does not know it."""

    refused = ""
    switches = ""

    def run(self, backend: Backend | None, program: Path, *arguments: str | Path, **variables: str) -> Run:
        self.switches = variables.get("KILN_GGML_DEBUG", "")
        if self.refused and self.refused in self.switches:
            variables["KILN_GGML_DEBUG"] = "unknown"
        return super().run(backend, program, *arguments, **variables)


class Timing(InFolder):
    def setUp(self) -> None:
        super().setUp()
        environment = mock.patch.dict(os.environ, self.variables | FAKE_GPU, clear=True)
        environment.start()
        self.addCleanup(environment.stop)
        self.host = Listening(HOST / "bin", self.folder)

    def bench(self, *arguments: str, **variables: str) -> Run:
        return self.host.run_warm(kiln_backend(PLUGIN), self.host.program("llama-bench"), *arguments, **variables)

    def test_the_cache_is_filled_on_all_cores(self) -> None:
        self.assertIn("Kiln0", self.bench("--list-devices").output)
        self.assertEqual(self.host.switches, "no-yield")

    def test_an_earlier_build_gets_no_switch_that_it_refuses(self) -> None:
        self.host.refused = "no-yield"
        self.assertIn("Kiln0", self.bench("--list-devices").output)

    def test_a_run_in_which_kiln_was_not_used_is_not_timed(self) -> None:
        self.generate("llama")
        arguments = ["-m", str(self.folder / "llama"), "-p", "0", "-n", "1", "-r", "1", "-t", "1"]
        with self.assertRaisesRegex(HostError, "ran on the CPU.*KILN_GGML_DEBUG has 'nonsense'"):
            self.bench(*arguments, KILN_GGML_DEBUG="nonsense", KILN_LOG="error")


if __name__ == "__main__":
    main()
