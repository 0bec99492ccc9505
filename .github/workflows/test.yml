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
      - run: build/venv/bin/python -m pip wheel --no-deps --wheel-dir build/wheel .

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
          vcpkg install --triplet x64-windows-static cli11 nlohmann-json xxhash 'libarchive[core,zstd]' gtest
          toolkit() {
            python -m pip install --no-deps --target "packages/$1" "${@:2}"
            mkdir -p build/toolkits
            mv "packages/$1"/nvidia/cu* "build/toolkits/$1"
          }
          toolkit 11.8 nvidia-cuda-nvrtc-cu11==11.8.89
          toolkit 12.8 nvidia-cuda-nvrtc-cu12==12.8.93
          toolkit 13.0 nvidia-cuda-nvrtc==13.0.88 nvidia-cuda-runtime==13.0.96 nvidia-cuda-crt==13.0.88 nvidia-cuda-cccl==13.0.85
          toolkit 13.4 nvidia-cuda-nvrtc==13.4.92
      - name: Install a ggml that MSVC has built, and what writes models
        run: |
          python -m pip install --no-deps --target build/host pywhispercpp==1.5.1
          python -m pip install --requirement tests/requirements.txt
      - name: Build with MSVC
        run: |
          CMAKE_ARGS="-DKILN_CUDA_ROOT=$(cygpath --mixed "$PWD")/build/toolkits/13.0 \
            -DCMAKE_TOOLCHAIN_FILE=$(cygpath --mixed "$VCPKG_INSTALLATION_ROOT")/scripts/buildsystems/vcpkg.cmake \
            -DVCPKG_TARGET_TRIPLET=x64-windows-static -DCMAKE_MSVC_RUNTIME_LIBRARY=MultiThreaded"
          export CMAKE_ARGS
          read -ra options <<< "$CMAKE_ARGS"
          cmake -S . -B build "${options[@]}"
          cmake --build build --config Release --parallel
          python -m pip wheel --no-deps --wheel-dir build/wheel .
      - run: ctest --test-dir build --build-config Release --parallel 4 --output-on-failure --no-tests=error
