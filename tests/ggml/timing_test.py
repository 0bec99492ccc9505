"""How the benchmarks run llama.cpp."""

import os
import sys
from unittest import mock

from in_llama_cpp import FAKE_GPU, HOST, PLUGIN, SOURCE, InFolder, main

sys.path.append(str(SOURCE / "bench"))
from llama_cpp_host import Host, HostError, kiln_backend


class Timing(InFolder):
    def test_a_run_in_which_kiln_was_not_used_is_not_timed(self) -> None:
        self.generate("llama")
        host = Host(HOST / "bin", self.folder)
        arguments = ["-m", str(self.folder / "llama"), "-p", "0", "-n", "1", "-r", "1", "-t", "1"]
        with (
            mock.patch.dict(os.environ, self.variables | FAKE_GPU, clear=True),
            self.assertRaisesRegex(HostError, "ran on the CPU.*KILN_GGML_DEBUG has 'nonsense'"),
        ):
            host.run_warm(kiln_backend(PLUGIN), host.program("llama-bench"), *arguments, KILN_GGML_DEBUG="nonsense")


if __name__ == "__main__":
    main()
