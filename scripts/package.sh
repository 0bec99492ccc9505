#!/usr/bin/env bash
# Builds the release packages in build/release. They need only glibc 2.28 and libgcc, so the compiler and its sysroot
# come from conda-forge. Arguments go to CMake: scripts/package.sh -DKILN_PACKAGE_NVRTC=/usr/local/cuda/lib64
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/setup.sh

glibc=2.28
compiler=$PWD/build/release-compiler
if [[ $(uname -m) != x86_64 ]]; then
  echo "The release packages are for x86-64. For one that suits this system, run ./run and then cpack in build/." >&2
  exit 1
fi
fetch_conda build/release-compiler gxx_impl_linux-64=12 "sysroot_linux-64=$glibc"

prepare
need_packages binutils dpkg-dev
# The small libraries are this system's, linked statically; their headers come after the sysroot's own.
link="-static-libstdc++ -Wl,--as-needed"
cmake -S . -B build/release --log-level=WARNING -DKILN_CUDA_ROOT="$toolkit" -DKILN_BUILD_TESTS=OFF \
  -DCMAKE_CXX_COMPILER="$compiler/bin/x86_64-conda-linux-gnu-g++" -DCMAKE_CXX_FLAGS="-idirafter /usr/include" \
  -DCMAKE_LIBRARY_ARCHITECTURE=x86_64-linux-gnu -DCMAKE_LIBRARY_PATH=/usr/lib/x86_64-linux-gnu \
  -DCMAKE_EXE_LINKER_FLAGS="$link" -DCMAKE_SHARED_LINKER_FLAGS="$link" -DCMAKE_MODULE_LINKER_FLAGS="$link" \
  -DCPACK_DEBIAN_PACKAGE_DEPENDS="libc6 (>= $glibc), libgcc-s1 | libgcc1" "$@"
cmake --build build/release --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}"

say "What they need of a host"
for file in build/release/kiln build/release/*.so; do
  newest=$(objdump --private-headers "$file" | grep -o 'GLIBC_[0-9.]*' | sort -V | tail -n 1)
  needed=$(objdump --private-headers "$file" | awk '$1 == "NEEDED" { print $2 }')
  echo "$file: $newest, ${needed//$'\n'/ }"
  if grep -Evq '^(lib(c|m|dl|rt|pthread|gcc_s)\.so|ld-linux)' <<< "$needed" ||
    ! printf '%s\n' "$newest" "GLIBC_$glibc" | sort -V --check=quiet; then
    echo "That is more than glibc $glibc and libgcc." >&2
    exit 1
  fi
done

cpack --config build/release/CPackConfig.cmake -B build/release
