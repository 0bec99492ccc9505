#!/usr/bin/env bash
# check.sh CASE SOURCE BUILD: NVIDIA's template libraries, as they come, go through the cache.
set -euo pipefail
source=$2 build=$3
# shellcheck source=tests/scratch.sh
source "$(dirname "$0")/../scratch.sh"
export KILN_CACHE_DIR=$scratch/cache KILN_NVRTC=$build/toolkits/13.0
cutlass=$build/cutlass/cutlass_library/source/include

[[ -d $KILN_NVRTC && -d $cutlass ]] || skip "needs the toolkit and the CUTLASS that ./test installs"

# travels CHANGED HEADERS FILE ARGUMENT...: asked for where nothing can be compiled, built from the record where the headers
# are not, and then found in a bundle with the headers at another path.
travels() {
  local changed=$1
  shift
  local compile=("$build/kiln" compile "${@:2}" --target 90)
  cp -r "$1" here
  ! KILN_COMPILE=never KILN_RECORD=record "${compile[@]}" -I here 2> /dev/null || fail "an empty cache has it"
  mv here there
  "$build/kiln" warm --strict --target 90 --replay record
  "$build/kiln" cache export --strict bundle.tar.zst

  export KILN_CACHE_DIR=$scratch/image KILN_COMPILE=never KILN_NVRTC=$scratch/none
  "$build/kiln" cache import bundle.tar.zst
  "$build/kiln" warm --check --strict --target 90 --replay record
  "${compile[@]}" -I there
  echo >> "there/$changed"
  ! "${compile[@]}" -I there 2> /dev/null || fail "a change of $changed went unnoticed"
}

Cub() {
  cat > sum.cu << 'END'
#include <cub/block/block_reduce.cuh>
__global__ void sum(int* p) { *p = cub::BlockReduce<int, 128>().Sum(p[threadIdx.x]); }
END
  travels cub/warp/warp_reduce.cuh "$KILN_NVRTC/include/cccl" sum.cu
}

Cutlass() {
  travels cute/arch/copy_sm90_tma.hpp "$cutlass" "$source/examples/cutlass/gemm.cuh" --require wgmma -DNDEBUG \
    --entry 'cutlass::device_kernel<example::Gemm>' --option=-default-device --option=--disable-warnings
}

# From a bundle made with no GPU. On a Hopper it also checks the product.
CutlassExample() {
  command -v nvcc > /dev/null || skip "needs nvcc"
  nvcc -std=c++20 --expt-relaxed-constexpr -w "-I$cutlass" "-I$source/include" "$source/examples/cutlass/main.cu" \
    "-L$build" -lkiln -Xlinker "-rpath,$build" -o gemm
  CUDA_VISIBLE_DEVICES='' ./gemm "$cutlass" "$source/examples/cutlass/gemm.cuh"
  "$build/kiln" cache export --strict bundle.tar.zst
  export KILN_CACHE_DIR=$scratch/image KILN_COMPILE=never KILN_NVRTC=$scratch/none
  "$build/kiln" cache import bundle.tar.zst
  ./gemm "$cutlass" "$source/examples/cutlass/gemm.cuh"
}

"$1"
