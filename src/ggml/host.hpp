#pragma once

#include <functional>
#include <string_view>

#include "ggml/abi.hpp"

namespace kiln::ggml {

/// The address of one of ggml's functions, or null.
using Lookup = std::function<void*(const char* name)>;

/// Writes a line to ggml's log, or to standard error if there is none.
class HostLog {
 public:
  explicit HostLog(const Lookup& lookup);
  void operator()(abi::Level level, std::string_view text) const;

 private:
  void (*write_)(abi::Level, const char* format, ...);
};

/// The ggml that loaded kiln.
class Host {
 public:
  /// Throws, with a message for the user, unless its version is known and its structures are laid out as expected.
  explicit Host(const Lookup& lookup);

  const HostLog log;

  [[nodiscard]] abi::Generation generation() const { return generation_; }

  /// Such as "MUL_MAT"; for an activation, its own name, such as "SWIGLU". Their numbers change between versions.
  [[nodiscard]] std::string_view operation_of(const abi::Tensor& node) const { return operation_name_(&node); }

  /// Of any type, with the gaps.
  [[nodiscard]] std::size_t bytes_of(const abi::Tensor& tensor) const { return tensor_bytes_(&tensor); }

  [[nodiscard]] abi::BufferType buffer_type(const abi::BufferTypeCalls& calls, abi::Device* device) const;
  [[nodiscard]] abi::Buffer* new_buffer(abi::BufferType* type, const abi::BufferCalls& calls, void* context,
                                        std::size_t bytes) const;
  [[nodiscard]] abi::Buffer* new_cpu_buffer(std::size_t bytes) const;
  [[nodiscard]] const abi::BufferFields& fields(const abi::Buffer* buffer) const;

 private:
  const char* (*operation_name_)(const abi::Tensor*) = nullptr;
  std::size_t (*tensor_bytes_)(const abi::Tensor*) = nullptr;
  abi::Buffer* (*new_buffer_)(abi::BufferType*, abi::BufferCalls, void*, std::size_t) = nullptr;
  abi::BufferType* (*cpu_buffer_type_)() = nullptr;
  abi::Buffer* (*allocate_)(abi::BufferType*, std::size_t) = nullptr;
  abi::Generation generation_ = abi::Generation::second;
  std::size_t buffer_calls_ = 0;
};

/// How many nodes of the whole graph read this tensor; -1 if that is not known.
[[nodiscard]] int use_count(const abi::Graph& graph, const abi::Tensor& tensor);

}  // namespace kiln::ggml
