#!/usr/bin/env bash
# fuzz.sh [SECONDS [PARSER...]]: fuzzes each of kiln's parsers for that long, ten minutes by default, under
# AddressSanitizer and UndefinedBehaviorSanitizer. What it finds is left in build/fuzz/PARSER.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/setup.sh

seconds=${1:-600}
parsers=("${@:2}")
((${#parsers[@]} > 0)) || parsers=(gguf entry record ollama names includes ptx code)

prepare
need_packages clang-22 libclang-rt-22-dev libgtest-dev libgmock-dev
cmake -S . -B build/fuzz --log-level=WARNING -DKILN_CUDA_ROOT="$toolkit" -DCMAKE_CXX_COMPILER=clang++-22 \
  -DCMAKE_BUILD_TYPE=Debug -DCMAKE_CXX_SCAN_FOR_MODULES=OFF \
  -DCMAKE_CXX_FLAGS_DEBUG="-O1 -g1 -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all"
cmake --build build/fuzz --target fuzz_parsers --parallel "$(nproc)"

fuzz() {
  local folder=build/fuzz/$2
  mkdir -p "$folder/corpus"
  PARSER=$2 FOLDER=$folder build/fuzz/fuzz_parsers -max_total_time="$1" -timeout=5 -artifact_prefix="$folder/" \
    "$folder/corpus" 2> "$folder/log" || { tail -n 40 "$folder/log" && return 1; }
  echo "$2: $(tail -n 1 "$folder/log")"
}
export -f fuzz
# shellcheck disable=SC2016
printf '%s\n' "${parsers[@]}" | xargs -n 1 -P "$(nproc)" bash -c 'fuzz "$0" "$1"' "$seconds"
