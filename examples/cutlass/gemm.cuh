// A CUTLASS GEMM for Hopper, D = A * B, with A and B in f16 and loaded through tensor maps. The host includes this for
// the kernel's parameters, and NVRTC for the kernel.
#pragma once

#ifndef __CUDACC_RTC__
// Under NVRTC, CUTLASS has a tensor map of its own, aligned to 64 bytes. CUDA 13 aligns the host's to 128, and the
// kernel's parameters would then have another layout on each side.
#include <cstdint>
#include <cstdlib>
#define alignas(bytes) alignas(64)
#include <cuda.h>
#undef alignas
#endif

// clang-format off
#include <type_traits>  // CUTLASS uses it without including it

#include <cutlass/cutlass.h>
#include <cutlass/device_kernel.h>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/kernel/gemm_universal.hpp>
// clang-format on

namespace example {

using Hopper = cutlass::arch::Sm90;
using TensorCores = cutlass::arch::OpClassTensorOp;
using Half = cutlass::half_t;
using Rows = cutlass::layout::RowMajor;
using Columns = cutlass::layout::ColumnMajor;
using Tile = cute::Shape<cute::_128, cute::_128, cute::_64>;
using Cluster = cute::Shape<cute::_1, cute::_1, cute::_1>;

using Mainloop =
    cutlass::gemm::collective::CollectiveBuilder<Hopper, TensorCores, Half, Rows, 8, Half, Columns, 8, float, Tile,
                                                 Cluster, cutlass::gemm::collective::StageCount<4>,
                                                 cutlass::gemm::KernelTmaWarpSpecialized>::CollectiveOp;

using Epilogue = cutlass::epilogue::collective::CollectiveBuilder<
    Hopper, TensorCores, Tile, Cluster, cutlass::epilogue::collective::EpilogueTileAuto, float, float, float, Rows, 4,
    float, Rows, 4, cutlass::epilogue::NoSmemWarpSpecialized>::CollectiveOp;

using Gemm = cutlass::gemm::kernel::GemmUniversal<cute::Shape<int, int, int>, Mainloop, Epilogue>;

#ifdef HOSTS_PARAMETER_BYTES
static_assert(sizeof(Gemm::Params) == HOSTS_PARAMETER_BYTES && sizeof(Gemm::SharedStorage) <= KILN_SHARED_BYTES);
#endif

}  // namespace example
