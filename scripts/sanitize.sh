#!/usr/bin/env bash
# sanitize.sh address|thread [CTEST OPTION...]: the host tests under AddressSanitizer with UndefinedBehaviorSanitizer,
# or under ThreadSanitizer. Run ./test first, which installs what they need.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/setup.sh

case ${1:-} in
  address) flags="-fsanitize=address,undefined -fno-sanitize-recover=all" ;;
  thread) flags=-fsanitize=thread ;;
  *) echo "usage: scripts/sanitize.sh address|thread [CTEST OPTION...]" >&2 && exit 2 ;;
esac

folder=build/$1
prepare
mkdir -p "$folder"
ln -sfn ../toolkits ../venv "$folder"
cmake -S . -B "$folder" --log-level=WARNING -DKILN_CUDA_ROOT="$toolkit" -DCMAKE_BUILD_TYPE=Sanitized \
  -DCMAKE_CXX_FLAGS="$flags" -DCMAKE_C_FLAGS="$flags"
cmake --build "$folder" --target all example_programs --parallel "$(nproc)"

# NVRTC keeps what it allocates. The tests that are left out run NVRTC or other people's programs, and little of kiln.
export LSAN_OPTIONS=suppressions=$PWD/tests/leaks.txt:print_suppressions=0
# GCC 12's leak check can crash on the thread-local storage of libraries that were loaded at run time.
export ASAN_OPTIONS=intercept_tls_get_addr=0
export TSAN_OPTIONS=suppressions=$PWD/tests/races.txt
ctest --test-dir "$folder" --parallel "$(nproc)" --output-on-failure \
  --exclude-regex '^(CompileMatrix|Package|Python|LlamaCpp|RandomModel|Toolchains|GeneralKernels)' "${@:2}"
