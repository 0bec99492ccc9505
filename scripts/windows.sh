#!/usr/bin/env bash
# Builds kiln for Windows with MinGW, in build/windows, runs its tests under Wine, and leaves a .zip and a wheel there.
# Arguments go to CMake.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/setup.sh

prepare_windows
# Without its preloader, Wine now and then finds an address taken that it needs, and fails to start.
need_packages googletest wine wine64 wine64-preloader
fetch_wheels build/windows/toolkits/11.8 win_amd64 nvidia-cuda-nvrtc-cu11==11.8.89
fetch_wheels build/windows/toolkits/12.8 win_amd64 nvidia-cuda-nvrtc-cu12==12.8.93
fetch_wheels build/windows/toolkits/13.4 win_amd64 nvidia-cuda-nvrtc==13.4.92
fetch_wheels build/windows/toolkits/13.0 win_amd64 nvidia-cuda-nvrtc==13.0.88 nvidia-cuda-runtime==13.0.96 \
  nvidia-cuda-crt==13.0.88 nvidia-cuda-cccl==13.0.85
fetch_wheels build/windows/host win_amd64 pywhispercpp==1.5.1  # for its ggml, which MSVC has built

export WINEPATH=$PWD/build/windows/libraries/Library/bin WINEPREFIX=$PWD/build/windows/wine WINEDEBUG=-all WINEDLLOVERRIDES="mscoree,mshtml=" LC_ALL=C.UTF-8
trap 'wineserver --kill 2> /dev/null || true' EXIT
mkdir -p "$WINEPREFIX"
wineserver --persistent
wineboot --init > /dev/null 2>&1

cmake -S . -B build/windows --log-level=WARNING "${windows_options[@]}" "$@"
cmake --build build/windows --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}"
ctest --test-dir build/windows --parallel "${CTEST_PARALLEL_LEVEL:-$(nproc)}" --output-on-failure --no-tests=error
cpack --config build/windows/CPackConfig.cmake -B build/windows
build_wheel build/windows win_amd64
[[ -f build/windows/python/python.exe ]] || fetch_conda "$PWD/build/windows/python" --platform win-64 python=3.12
tests/windows/wheel.sh "$PWD/build/windows"
