// What a test tells the fake driver, and what it learns from it. The driver exports `Machine* fake_machine()`.
#pragma once

#include <cuda.h>

#include <array>
#include <string>
#include <vector>

namespace kiln::fake {

struct Gpu {
  std::string name;
  int capability;
  int smpbo_kib;
  std::size_t memory = 1 << 20;
  int multiprocessors = 22;
  bool integrated = false;
};

struct Launched {
  int device;
  CUcontext context;
  std::string target;  ///< read from the code that was loaded
  int compiler;        ///< likewise
  unsigned shared_bytes;
  int carveout;
  bool pdl;
  unsigned cluster;
  unsigned blocks;
  bool cooperative = false;
  std::array<unsigned, 3> cluster_sides{1, 1, 1};
  CUmodule module = nullptr;
};

struct Machine {
  int version = 0;
  std::vector<Gpu> gpus{{"NVIDIA H100", 90, 227}};
  CUresult init_result = CUDA_SUCCESS;
  CUresult launch_result = CUDA_SUCCESS;
  bool shut_down = false;  ///< as at exit: every call fails
  bool capturing = false;  ///< some stream is, in the global mode
  bool has_peer_access = false;
  bool capture_broken = false;
  bool has_memory = false;  ///< the host's stands in for the GPU's; otherwise nothing is copied, and all reads as zeros
  std::size_t launches_until_fault = -1;  ///< from then on, waiting for the GPU fails
  bool times_blocks = false;  ///< each block takes a microsecond; otherwise any two events are a millisecond apart
  CUstream captured_stream = nullptr;
  CUstream green_stream = nullptr;
  unsigned green_multiprocessors = 0;

  std::vector<Launched> launches{};
  std::vector<std::string> orderings{};  ///< "record" and "wait", as events are used
  int modules = 0;                       ///< loaded now
  int loads = 0;
  int primary_contexts = 0;
};

}  // namespace kiln::fake
