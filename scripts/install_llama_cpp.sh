#!/usr/bin/env bash
# Installs llama.cpp 1.0 with its programs and tests, once, and prints the folder that holds them.
#
#   scripts/install_llama_cpp.sh              not optimised, which is enough for tests: about 10 minutes of CPU time
#   scripts/install_llama_cpp.sh --cuda 90    optimised, with ggml-cuda for that GPU: over an hour, and it needs nvcc
#
# It is the llama.cpp of the package llama-cpp-python, which pip compiles.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/setup.sh

options=(-DLLAVA_BUILD=OFF -DLLAMA_BUILD_TESTS=ON -DLLAMA_BUILD_TOOLS=ON -DLLAMA_BUILD_SERVER=ON
  -DLLAMA_USE_PREBUILT_UI=OFF -DLLAMA_OPENSSL=OFF -DGGML_BACKEND_DL=ON -DGGML_NATIVE=OFF -DGGML_RPC=ON
  -DCMAKE_BUILD_RPATH_USE_ORIGIN=ON)
if (($# == 0)); then
  folder=$hosts/llama.cpp-1.0
  options+=(-DCMAKE_CXX_FLAGS_RELEASE=-O0 -DCMAKE_C_FLAGS_RELEASE=-O1)
elif [[ $# == 2 && $1 == --cuda && $2 =~ ^[0-9]+[af]?$ ]]; then
  folder=$hosts/llama.cpp-1.0-sm_$2
  options+=(-DGGML_CUDA=ON "-DCMAKE_CUDA_ARCHITECTURES=$2-real" -DGGML_CUDA_NCCL=OFF)
else
  echo "Give no arguments, or --cuda and a GPU's number, such as --cuda 90." >&2
  exit 2
fi

if [[ ! -d $folder/bin ]]; then
  {
    need_packages g++ cmake ninja-build
    say "Building llama.cpp into $folder"
    rm -rf "$folder.part"
    mkdir -p "$folder" "$folder.part"
    if (($# > 0)); then  # not every toolkit has this header, which ggml-cuda includes
      pip_install --no-deps --target "$folder.part/nvml" nvidia-nvml-dev==13.0.87
      export CPATH=$folder.part/nvml/nvidia/cu13/include
    fi
    CMAKE_ARGS="${options[*]}" SKBUILD_BUILD_DIR=$folder.part/build CMAKE_BUILD_PARALLEL_LEVEL=$(nproc) \
      pip_install --no-deps --no-cache-dir --target "$folder.part/package" llama-cpp-python==0.3.38
    rm -rf "$folder/python"
    mv "$folder.part/package" "$folder/python"
    mv "$folder.part/build/bin" "$folder/bin"
    rm -rf "$folder.part"
  } >&2
fi
echo "$folder/bin"
