#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "kiln/error.hpp"

namespace kiln {

/// Instructions that only some targets have. A kernel that declares one is compiled with KILN_HAS_<FEATURE> set to 1.
enum class Feature {
  f16_math,          ///< arithmetic on pairs of f16
  dp4a,              ///< four-way int8 dot product
  mma_k8,            ///< mma m16n8k8 on f16, m8n8k16 on int8, ldmatrix
  mma_k16,           ///< mma m16n8k16 on f16 and bf16, m16n8k32 on int8
  cp_async,          ///< cp.async
  mbarrier,          ///< barriers in shared memory
  mma_fp8,           ///< mma on fp8
  cluster,           ///< thread block clusters
  bulk_copy,         ///< cp.async.bulk and expect_tx
  setmaxnreg,        ///< moving registers between warpgroups
  wgmma,             ///< Hopper's warpgroup mma
  tcgen05,           ///< data-centre Blackwell's tensor cores
  block_scaled_mma,  ///< mma kind::mxf4
  cvt_e2m1,          ///< conversion to and from 4-bit floats
};

KILN_API std::string_view name(Feature feature);
KILN_API Feature parse_feature(std::string_view text);

/// All that planning knows of a GPU.
struct Profile {
  std::string name{};        ///< for messages
  int capability = 0;        ///< 10 * major + minor
  int smpbo = 0;             ///< opt-in shared memory a block, in bytes; Runtime::target takes 0 for the usual
  int multiprocessors = 0;   ///< 0 when only the architecture is known
  bool tensor_cores = true;  ///< false before Volta, and on GTX 16xx, MX450 and MX550
  int driver_version = 0;    ///< as cuDriverGetVersion gives it; 0 when any will do

  bool operator==(const Profile&) const = default;
};

/// Profiles of the GPUs named in a list such as "sm_86;8.9,SM_90A" or "all". "all-major" is each X.0.
KILN_API std::vector<Profile> parse_targets(std::string_view list);

/// Profile::driver_version from a driver's release ("570", "570.86.10") or the CUDA version that it runs ("12.8").
KILN_API int parse_driver_version(std::string_view text);

}  // namespace kiln
