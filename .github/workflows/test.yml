name: test
on: [push, pull_request]
permissions:
  contents: read
jobs:
  linux:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: ./test

  windows:
    runs-on: windows-2022
    timeout-minutes: 90
    defaults:
      run:
        shell: bash
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
      - name: Install the libraries and NVRTC
        run: |
          vcpkg install --triplet x64-windows cli11 nlohmann-json xxhash 'libarchive[core,zstd]' gtest
          toolkit() {
            python -m pip install --no-deps --target "packages/$1" "${@:2}"
            mkdir -p build/toolkits
            mv "packages/$1"/nvidia/cu* "build/toolkits/$1"
          }
          toolkit 11.8 nvidia-cuda-nvrtc-cu11==11.8.89
          toolkit 12.8 nvidia-cuda-nvrtc-cu12==12.8.93
          toolkit 13.0 nvidia-cuda-nvrtc==13.0.88 nvidia-cuda-runtime==13.0.96 nvidia-cuda-crt==13.0.88 nvidia-cuda-cccl==13.0.85
          toolkit 13.4 nvidia-cuda-nvrtc==13.4.92
      - name: Build with MSVC
        run: |
          cmake -S . -B build -DKILN_CUDA_ROOT="$(cygpath --mixed "$PWD")/build/toolkits/13.0" \
            --toolchain "$VCPKG_INSTALLATION_ROOT/scripts/buildsystems/vcpkg.cmake"
          cmake --build build --config Release --parallel
      - run: ctest --test-dir build --build-config Release --parallel 4 --output-on-failure --no-tests=error
