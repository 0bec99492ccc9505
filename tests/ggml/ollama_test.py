"""The backend as `kiln install ollama` lays it out, found by the rules of Ollama 0.30 to 0.33."""

import re

from in_llama_cpp import BUILD, FAKE_GPU, HOST, InFolder, main

DEVICE = re.compile(r"(?m)^\s+(.+?):\s+(.+?)\s+\((\d+)\s+MiB,\s+\d+\s+MiB\s+free\)")


class Discovery(InFolder):
    def test_ollama_prefers_the_folder_and_takes_the_device_for_cudas(self) -> None:
        libraries = self.folder / "lib/ollama"
        for name in ("cuda_v12", "cuda_v13", "cuda_jetpack6"):
            (libraries / name).mkdir(parents=True)
            (libraries / name / "libggml-cuda.so").touch()
        (libraries / "llama-server").symlink_to(HOST / "bin/llama-server")
        self.output(BUILD / "kiln", "install", "ollama", "--prefix", ".")

        # Of the folders that serve the same CUDA devices, the last by name is kept. Only for one with "cuda" in its
        # name does Ollama ask the driver for each card's capability and PCI id.
        folder = max({file.parent for file in libraries.glob("*/*ggml-*")})
        self.assertIn("cuda", folder.name)
        backend = min(folder.glob("libggml-*.so*"))
        self.assertIn("kiln", backend.name)

        # The service has none of the installing user's variables.
        self.variables = {"HOME": str(self.folder), "GGML_BACKEND_PATH": str(backend), "KILN_LOG": "info"}
        self.variables |= FAKE_GPU | {"LD_DEBUG": "files"}
        listed = self.output(libraries / "llama-server", "--list-devices", "--offline", "--verbose")
        [(name, description, mebibytes)] = DEVICE.findall(listed)
        self.assertIn("cuda", f"{name} {description}".lower())
        self.assertEqual(mebibytes, "16384")
        self.assertRegex(listed, f"calling init: {re.escape(str(folder))}/libnvrtc")


if __name__ == "__main__":
    main()
