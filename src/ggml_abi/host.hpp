#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ggml_abi/layout.hpp"

namespace kiln::ggml {

/// The ggml that loaded kiln. Any version will do whose structures pass the checks here.
class Host {
 public:
  /// Throws, with a message for the user, if they do not.
  explicit Host(const Lookup& lookup);

  const abi::Functions ggml;
  const abi::Layout layout;

  /// What a registry must claim for ggml to take it.
  [[nodiscard]] int interface_version() const;

  /// Such as "MUL_MAT"; for an activation, its own name, such as "SWIGLU". Their numbers change between versions.
  [[nodiscard]] std::string_view operation_of(const abi::Tensor& node) const { return ggml.op_desc(&node); }

  /// For a tensor whose type has the number of one of kiln's. A fork of ggml may have given a new number to another
  /// format.
  [[nodiscard]] bool agrees_on_type_of(const abi::Tensor& tensor) const;

  /// 0 where this ggml's graphs may not have one.
  [[nodiscard]] std::uint64_t identity_of(const abi::Graph& graph) const { return has_identity_ ? graph.identity : 0; }

  [[nodiscard]] void* context_of(const abi::Buffer* buffer) const {
    return reinterpret_cast<void* const*>(buffer)[layout.buffer.context];
  }

  /// Those that are registered now, in ggml's order.
  [[nodiscard]] std::vector<abi::Device*> devices() const;
  [[nodiscard]] abi::Device* cpu() const;  ///< null if there is none yet

  /// Ends the process in ggml's own way.
  [[noreturn]] void abort(const std::string& cause) const;

 private:
  bool has_identity_ = false;
};

/// How many nodes of the whole graph read this tensor; -1 if that is not known.
[[nodiscard]] int use_count(const abi::Graph& graph, const abi::Tensor& tensor);

}  // namespace kiln::ggml
