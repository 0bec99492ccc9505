#!/usr/bin/env bash
# check.sh CASE SOURCE BUILD: kiln as a stranger gets it, in a folder outside the checkout.
set -euo pipefail
source=$2 build=$3
# shellcheck source=tests/scratch.sh
source "$(dirname "$0")/../scratch.sh"
export KILN_CACHE_DIR=$scratch/cache

setting() { sed -n "s/^$1:[A-Z]*=//p" "$build/CMakeCache.txt"; }

# expect WORDS COMMAND...
expect() {
  local output
  output=$("${@:2}")
  [[ $output == *"$1"* ]] || fail "${*:2} did not say '$1', but: $output"
}

compiles_and_then_hits() {
  KILN_NVRTC=$nvrtc expect "compiled now" "$1"
  KILN_COMPILE=never expect "from the cache" "$1"
}

# build_project EXAMPLES OPTION...
build_project() {
  cmake -S "$1/project" -B project --log-level=WARNING "${@:2}"
  cmake --build project --parallel 2
  compiles_and_then_hits project/own_kernel
}

Installed() {
  cmake --install "$build" --prefix first > /dev/null
  mv first moved
  local lib examples=$scratch/moved/share/doc/kiln/examples
  lib=$scratch/moved/$(setting CMAKE_INSTALL_LIBDIR)
  build_project "$examples" -DCMAKE_PREFIX_PATH="$scratch/moved"

  local flags
  read -ra flags < <(PKG_CONFIG_PATH=$lib/pkgconfig pkg-config --cflags --libs kiln)
  cc -std=c99 -Wall -Wextra -Wpedantic -Werror "$examples/from_c.c" "${flags[@]}" -Wl,-rpath,"$lib" -o from_c
  compiles_and_then_hits ./from_c

  expect "soname: [libkiln.so.0]" readelf --dynamic "$lib/libkiln.so"
  # The API is the names that the public headers have, directly in namespace kiln.
  nm --dynamic --defined-only --demangle "$lib/libkiln.so" | cut -d ' ' -f 3- > exported
  sed -E 's/^(typeinfo|typeinfo name|vtable) for //; s/^kiln:://; s/[^A-Za-z0-9_].*//' exported | sort -u > names
  [[ $(grep -cx -e Runtime -e kiln_matmul names) == 2 ]] || fail "the API is not exported"
  while read -r name; do
    grep -rqE "KILN_API.*\b$name\b" moved/include || fail "exported, but not API: $(grep -m 1 "$name" exported)"
  done < names
}

# A C++17 library with its kernels inside: no source, cache folder or compiler is there when it runs.
Library() {
  cmake --install "$build" --prefix kiln > /dev/null
  cp -r "$source/examples/library" "my library"
  cmake -S "my library" -B project --log-level=WARNING -DCMAKE_PREFIX_PATH="$scratch/kiln" -DCMAKE_EXPORT_COMPILE_COMMANDS=ON
  KILN_NVRTC=$nvrtc cmake --build project --parallel 2
  ! grep -q '++2[0a]' project/compile_commands.json || fail "kiln::c has raised the standard"
  cmake --install project --prefix shipped > /dev/null
  [[ -n $(find shipped/bin/kiln-cache -name '*.entry') ]] || fail "no cache was installed"

  # As where the library was installed beside kiln's program.
  cp -r shipped/bin/kiln-cache kiln/bin
  touch "my library/kernels/polynomial/horner.cuh"
  KILN_NVRTC=$nvrtc cmake --build project
  [[ -n $(find project/polynomial-kiln-cache -name '*.entry') ]] || fail "the build took an installed cache for its own"
  rm -r kiln/bin/kiln-cache

  cp project/polynomial before
  sed -i 's/T sum = 0/T sum = 1/' "my library/kernels/polynomial/horner.cuh"
  KILN_NVRTC=$nvrtc cmake --build project
  ! cmp -s before project/polynomial || fail "a changed header was not embedded"
  mv project/polynomial .
  rm -r project "my library"

  KILN_COMPILE=never expect "80 gets sm_80, from the cache" ./polynomial 80
  KILN_COMPILE=never expect "86 gets sm_80, from the cache" ./polynomial 86
  KILN_COMPILE=never expect "120 gets compute_80, from the cache" ./polynomial 120
  KILN_NVRTC=$nvrtc expect "75 gets sm_75, compiled now" ./polynomial 75
}

Packed() {
  cpack --config "$build/CPackConfig.cmake" -B "$scratch" > /dev/null
  mkdir unpacked
  tar -xf kiln-*.tar.gz -C unpacked --strip-components 1
  dpkg-deb --extract kiln_*.deb deb
  diff <(cd unpacked && find . | sort) <(cd deb/usr && find . | sort)
  expect libc6 dpkg-deb --field kiln_*.deb Depends

  # Where KILN_PACKAGE_NVRTC and KILN_PACKAGE_CACHE put theirs.
  mkdir unpacked/lib/kiln-nvrtc
  cp "$build"/toolkits/11.8/lib/libnvrtc*.so.* unpacked/lib/kiln-nvrtc
  expect "unpacked/lib/kiln-nvrtc/libnvrtc.so" unpacked/bin/kiln doctor
  echo '__global__ void run() {}' > run.cu
  KILN_CACHE_DIR=unpacked/lib/kiln-cache expect '"compiled"' unpacked/bin/kiln compile run.cu --target 35 --json
  KILN_COMPILE=never expect '"cache"' unpacked/bin/kiln compile run.cu --target 35 --json
}

Fetched() {
  local commit
  commit=$(git -C "$source" rev-parse HEAD 2> /dev/null) || skip "the sources are not a git checkout"
  build_project "$source/examples" -DKILN_GIT_URL="file://$source" -DKILN_GIT_TAG="$commit" \
    -DKILN_CUDA_ROOT="$(setting KILN_CUDA_ROOT)"
  [[ ! -e project/_deps/kiln-build/tests ]] || fail "kiln's tests are part of a project that fetched it"
}

# The wheel is built from git, without optimisation, and installed from its file into an empty environment.
Wheel() {
  git -C "$source" rev-parse HEAD &> /dev/null || skip "the sources are not a git checkout"
  python3 -m venv venv
  CMAKE_BUILD_PARALLEL_LEVEL=2 venv/bin/pip wheel --quiet --no-deps "git+file://$source" \
    --config-settings cmake.build-type=None
  venv/bin/pip install --quiet "$(echo kiln_cuda-*-py3-none-*.whl)[cu11]"
  unset CUDA_HOME CUDA_PATH CONDA_PREFIX
  expect "site-packages/nvidia/cu13/lib/libnvrtc.so" venv/bin/kiln doctor
  echo '__global__ void run() {}' > run.cu
  venv/bin/python -c 'import kiln, pathlib; kiln.Kernel(pathlib.Path("run.cu")).warm("sm_35", "12.0")'
  KILN_COMPILE=never expect '"cache"' venv/bin/kiln compile run.cu --target 35,120 --json
  expect py.typed venv/bin/pip show --files kiln-cuda
}

nvrtc=$build/toolkits/12.8
[[ -d $nvrtc ]] || skip "needs the compilers that ./test installs"
"$1"
