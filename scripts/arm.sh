#!/usr/bin/env bash
# Builds the packages and the wheel for 64-bit Arm, and runs the wheel's program under qemu, with NVIDIA's NVRTC for Arm.
# Arguments go to CMake.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/setup.sh

need_packages qemu-user
scripts/package.sh --arm "$@"

site=$(mktemp -d)
trap 'rm -rf "$site"' EXIT
pip_install --only-binary :all: --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 --target "$site" \
  build/release-arm/kiln_cuda-*.whl
unset "${!KILN_@}"
export KILN_CACHE_DIR=$site/cache
root=$PWD/build/release-arm-compiler
libgcc=$(dirname "$(find "$root" -name libgcc_s.so.1 -print -quit)")

# expect WORDS ARGUMENT...
expect() {
  local output
  output=$(qemu-aarch64 -L "$root/aarch64-conda-linux-gnu/sysroot" -E "LD_LIBRARY_PATH=$libgcc" "$site/kiln/bin/kiln" "${@:2}")
  echo "$output"
  [[ $output == *"$1"* ]] || { echo "kiln ${*:2} did not say $1" >&2 && exit 1; }
}

say "Under qemu"
echo '__global__ void twice(float* x) { x[threadIdx.x] *= 2; }' > "$site/twice.cu"
expect '"compiled"' compile "$site/twice.cu" --target 87,90,121 --json
KILN_COMPILE=never expect '"cache"' compile "$site/twice.cu" --target 87,90,121 --json
expect exported cache export "$site/kernels.tar.zst"
