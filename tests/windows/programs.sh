#!/usr/bin/env bash
# programs.sh SOURCE BUILD [EMULATOR]: the program and the backend, as built for Windows.
set -euo pipefail
source=$1 build=$2 emulator=("${@:3}")
# shellcheck source=tests/scratch.sh
source "$(dirname "$0")/../scratch.sh"

in_windows() { if ((${#emulator[@]} > 0)); then winepath --windows "$1"; else cygpath --windows "$1"; fi; }
kiln() { "${emulator[@]}" "$build/kiln.exe" "$@"; }
python=$source/build/venv/bin/python linux=$source/build/kiln
((${#emulator[@]} > 0)) || python=python linux=
[[ -d $build/toolkits/13.0 && -d $build/host && (-z $linux || -x $python && -x $linux) ]] ||
  skip "needs ./test, and then scripts/windows.sh"
CUDA_PATH=$(in_windows "$build/toolkits/13.0")
export KILN_CACHE_DIR=cache CUDA_PATH

"$python" "$source/bench/random_model.py" llama "modèle 合計.gguf"
kiln warm --strict --target 90 --model "modèle 合計.gguf"
kiln cache export --strict windows.tar.zst

# Either system's bundle serves the other.
if [[ -n $linux ]]; then
  for command in "cache import windows.tar.zst" "cache export linux.tar.zst"; do
    # shellcheck disable=SC2086
    KILN_CACHE_DIR=linux "$linux" $command
  done
  KILN_CACHE_DIR=linux "$linux" warm --check --strict --target 90 --model "modèle 合計.gguf"
  printf '#include "value.h"\r\n__global__ void run(int* p) { *p = VALUE; }\r\n' > own.cu
  echo '#define VALUE 1' > value.h
  KILN_CACHE_DIR=linux CUDA_PATH='' KILN_NVRTC=$source/build/toolkits/13.0 "$linux" compile own.cu --target 86
  KILN_CACHE_DIR=linux "$linux" cache export linux.tar.zst
  kiln cache import linux.tar.zst
  KILN_COMPILE=never kiln compile own.cu --target 86
fi

cp "$build/ggml_host.exe" "$build/fakes/gpu/nvcuda.dll" .
ggml=$(find "$build/host" -name 'ggml-????????????????????????????????.dll')
said=$(KILN_LOG=info KILN_RECORD=record "${emulator[@]}" ./ggml_host.exe "$(in_windows "$ggml")" \
  "$(in_windows "$(find "$build/host" -name 'ggml-base-*.dll')")" "$(in_windows "$build/ggml-cuda-kiln.dll")" 2>&1) || fail "$said"
[[ $said == *"Kiln0 (NVIDIA H100): supported, status 0"* ]] || fail "$said"
grep -q '"matmul"' record || fail "no product was launched: $said"
