#!/usr/bin/env bash
# Builds the release packages and the wheel in build/release. They need only glibc 2.28 and libgcc, so the compiler and its
# sysroot come from conda-forge. Arguments go to CMake: scripts/package.sh -DKILN_PACKAGE_NVRTC=/usr/local/cuda/lib64
# With --arm first, an x86-64 machine builds those for 64-bit Arm, in build/release-arm.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/setup.sh

prepare
need_packages binutils dpkg-dev
glibc=2.28 processor=$(uname -m) folder=build/release usr=/usr options=()
if [[ ${1:-} == --arm ]]; then
  shift
  processor=aarch64 folder=build/release-arm usr=$PWD/build/release-arm-libraries/usr
  fetch_debian "${usr%/usr}" arm64 libarchive-dev libzstd-dev
  link_headers "$usr/include"
  options=(-DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCPACK_DEBIAN_PACKAGE_ARCHITECTURE=arm64)
fi
case $processor in
  x86_64) subdir=linux-64 gcc=12 ;;
  aarch64) subdir=linux-aarch64 gcc=14 ;;
  *) echo "The release packages are for x86-64 and Arm. For this system, run ./run and then cpack in build/." >&2 && exit 1 ;;
esac
fetch_conda "$PWD/$folder-compiler" "gxx_impl_$subdir=$gcc" "sysroot_$subdir=$glibc"

# The small libraries are Debian's, linked statically; their headers come after the sysroot's own.
link="-static-libstdc++ -Wl,--as-needed"
cmake -S . -B "$folder" --log-level=WARNING -DKILN_CUDA_ROOT="$toolkit" -DKILN_BUILD_TESTS=OFF "${options[@]}" \
  -DCMAKE_CXX_COMPILER="$PWD/$folder-compiler/bin/$processor-conda-linux-gnu-g++" -DCMAKE_CXX_FLAGS="-idirafter $usr/include" \
  -DCMAKE_LIBRARY_ARCHITECTURE="$processor-linux-gnu" -DCMAKE_LIBRARY_PATH="$usr/lib/$processor-linux-gnu" \
  -DCMAKE_EXE_LINKER_FLAGS="$link" -DCMAKE_SHARED_LINKER_FLAGS="$link" -DCMAKE_MODULE_LINKER_FLAGS="$link" \
  -DCPACK_DEBIAN_PACKAGE_DEPENDS="libc6 (>= $glibc), libgcc-s1 | libgcc1" "$@"
cmake --build "$folder" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}"

say "What they need of a host"
for file in "$folder/kiln" "$folder"/*.so; do
  newest=$(objdump --private-headers "$file" | grep -o 'GLIBC_[0-9.]*' | sort -V | tail -n 1)
  needed=$(objdump --private-headers "$file" | awk '$1 == "NEEDED" { print $2 }')
  echo "$file: $newest, ${needed//$'\n'/ }"
  if grep -Evq '^(lib(c|m|dl|rt|pthread|gcc_s)\.so|ld-linux)' <<< "$needed" ||
    ! printf '%s\n' "$newest" "GLIBC_$glibc" | sort -V --check=quiet; then
    echo "That is more than glibc $glibc and libgcc." >&2
    exit 1
  fi
done

cpack --config "$folder/CPackConfig.cmake" -B "$folder"
build_wheel "$folder" "manylinux_${glibc/./_}_$processor"
