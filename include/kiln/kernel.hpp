#pragma once

#include <array>
#include <cstddef>
#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "kiln/options.hpp"
#include "kiln/profile.hpp"

struct CUstream_st;

namespace kiln {

/// The same type as CUstream and cudaStream_t.
using Stream = CUstream_st*;

/// One way to do a job, with what it needs of the GPU.
struct Candidate {
  std::string name{};            ///< for messages; default: the entry
  std::string source{};          ///< the text, or
  std::filesystem::path file{};  ///< a file that holds it
  std::string entry{};           ///< a __global__ function, such as "reduce<float>"; default: the only one
  std::vector<std::filesystem::path> include_dirs{};
  std::map<std::string, std::string> headers{};  ///< name to text
  std::map<std::string, std::string> definitions{};
  std::vector<std::string> options{};  ///< further NVRTC options
  std::vector<Feature> needs{};
  int shared_bytes = 0;  ///< dynamic shared memory a block
  int threads = 0;       ///< threads a block, if known
  bool pdl = false;      ///< may start before its predecessor ends; see <kiln/pdl.cuh>
};

struct Rejection {
  std::string name;
  std::string reason;
};

/// Which rung of a ladder a GPU gets, and why not the others.
struct Plan {
  std::string target;
  std::string name;
  std::size_t index = 0;
  int shared_bytes = 0;
  Precision precision = Precision::f16;
  std::vector<Rejection> rejected;
};

struct Dim3 {
  constexpr Dim3(unsigned x_size = 1, unsigned y_size = 1, unsigned z_size = 1) : x(x_size), y(y_size), z(z_size) {}
  unsigned x, y, z;
};

struct Launch {
  Dim3 grid{};
  Dim3 block{};
  Stream stream = nullptr;
  int shared_bytes = -1;  ///< default: the candidate's, which is also the most
  unsigned cluster = 1;   ///< blocks a cluster, along x
};

/// A compiled kernel. Copies share it, and it may outlive its runtime.
class KILN_API Kernel {
 public:
  struct State;

  [[nodiscard]] const Plan& plan() const;
  [[nodiscard]] const std::string& key() const;
  [[nodiscard]] const std::string& compiler() const;  ///< NVRTC's version, such as "13.0"
  [[nodiscard]] bool from_cache() const;
  [[nodiscard]] std::span<const std::byte> code() const;  ///< the cubin, or PTX where plan().target is compute_XX

  template <class... Arguments>
  void launch(const Launch& config, const Arguments&... arguments) const {
    static_assert((std::is_trivially_copyable_v<Arguments> && ...), "kernel arguments are copied byte by byte");
    const std::array<const void*, sizeof...(Arguments)> values{&arguments...};
    const std::array<std::size_t, sizeof...(Arguments)> sizes{sizeof(Arguments)...};
    launch_packed(config, values, sizes);
  }
  void launch_packed(const Launch& config, std::span<const void* const> values,
                     std::span<const std::size_t> sizes) const;

 private:
  friend struct State;
  explicit Kernel(std::shared_ptr<State> state) : state_(std::move(state)) {}
  std::shared_ptr<State> state_;
};

}  // namespace kiln
