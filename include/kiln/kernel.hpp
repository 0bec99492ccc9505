#pragma once

#include <array>
#include <cstddef>
#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "kiln/options.hpp"
#include "kiln/profile.hpp"

struct CUfunc_st;
struct CUstream_st;

namespace kiln {

/// The same type as CUstream and cudaStream_t.
using Stream = CUstream_st*;

/// One way to do a job, with what it needs of the GPU.
struct Candidate {
  std::string name{};            ///< for messages; default: the entry
  std::string source{};          ///< the text, or
  std::filesystem::path file{};  ///< a file that holds it, or one of `headers`
  std::string entry{};           ///< such as "reduce<float>", or several: "sum<int>; sum<float>"; default: all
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
  /// From CUDA's dim3.
  template <class Size>
  requires requires(Size size) { unsigned{size.x}, unsigned{size.y}, unsigned{size.z}; }
  constexpr Dim3(const Size& size) : x(size.x), y(size.y), z(size.z) {}
  unsigned x, y, z;
};

struct Launch {
  Dim3 grid{};
  Dim3 block{};
  Stream stream = nullptr;
  int shared_bytes = -1;  ///< default: the candidate's, which is also the most
  unsigned cluster = 1;   ///< blocks a cluster, along x
};

/// How the blocks of a launch work together.
struct Grouping {
  Dim3 cluster{};            ///< blocks a cluster, in place of Launch::cluster
  bool cooperative = false;  ///< all blocks run at once, so that they may call grid.sync()
};

/// What the assembler gave a kernel.
struct Resources {
  int registers = 0;            ///< a thread
  int static_shared_bytes = 0;  ///< a block
  int local_bytes = 0;          ///< a thread: its spilled registers and its stack
};

/// A __device__, __constant__ or __managed__ variable.
struct Global {
  void* address = nullptr;  ///< on the device
  std::size_t bytes = 0;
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

  /// Another kernel of the same compile, by its entry, name or symbol. The two share their global variables.
  [[nodiscard]] Kernel sibling(std::string_view name) const;

  /// A variable of that compile, such as "table" or "ns::table". Each context has its own.
  [[nodiscard]] Global global(std::string_view name) const;

  /// The CUfunction in the context that a launch would use. It lasts as long as this kernel and that context.
  [[nodiscard]] CUfunc_st* function() const;

  [[nodiscard]] Resources resources() const;

  /// How many blocks of this size one multiprocessor holds at once. The default for `shared_bytes` is the candidate's.
  [[nodiscard]] int occupancy(int threads, int shared_bytes = -1) const;

  template <class... Arguments>
  void launch(const Launch& config, const Arguments&... arguments) const {
    launch_grouped(config, {}, arguments...);
  }
  template <class... Arguments>
  void launch_grouped(const Launch& config, const Grouping& grouping, const Arguments&... arguments) const {
    static_assert((std::is_trivially_copyable_v<Arguments> && ...), "kernel arguments are copied byte by byte");
    const std::array<const void*, sizeof...(Arguments)> values{&arguments...};
    const std::array<std::size_t, sizeof...(Arguments)> sizes{sizeof(Arguments)...};
    launch_grouped_packed(config, grouping, values, sizes);
  }
  void launch_packed(const Launch& config, std::span<const void* const> values,
                     std::span<const std::size_t> sizes) const;
  void launch_grouped_packed(const Launch& config, const Grouping& grouping, std::span<const void* const> values,
                             std::span<const std::size_t> sizes) const;

 private:
  friend struct State;
  explicit Kernel(std::shared_ptr<State> state) : state_(std::move(state)) {}
  std::shared_ptr<State> state_;
};

}  // namespace kiln
