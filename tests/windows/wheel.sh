#!/usr/bin/env bash
# wheel.sh BUILD: the wheel of that build in Windows' Python, with no DLL but those that pip lays out. Needs Wine.
set -euo pipefail
build=$1
# shellcheck source=tests/scratch.sh
source "$(dirname "$0")/../scratch.sh"
unset WINEPATH CUDA_PATH

python3 -m zipfile --extract "$build"/kiln_cuda-*-win_amd64.whl .
mkdir nvidia
ln -s "$build/toolkits/13.0" nvidia/cu13
cp -r "$build"/host/*.{dll,pyd} "$build/host/pywhispercpp" "$build/fakes/gpu/nvcuda.dll" .
echo '__global__ void run() {}' > run.cu
cat > check.py << 'END'
import ctypes, os, pathlib, subprocess, sys
import kiln

ctypes.CDLL(os.path.abspath("nvcuda.dll"))
kiln.Kernel(pathlib.Path("run.cu")).warm("sm_86")
assert kiln.enable()["context_params"]["use_gpu"]
command = [sys.executable, "-m", "kiln", "compile", "run.cu", "--target", "86"]
subprocess.run(command, env=os.environ | {"KILN_COMPILE": "never"}, check=True)
END
# Under Wine, Python starts only if its three streams are pipes.
true | KILN_CACHE_DIR=cache wine "$build/python/python.exe" check.py 2>&1 | cat
