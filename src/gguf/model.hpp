#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "gguf/header.hpp"
#include "platform/file.hpp"

namespace kiln::gguf {

/// A model in one mapped GGUF file, or split over several.
class Model {
 public:
  /// Any part of a split model opens them all. Throws kiln::Error (bad_file) with the file's name and the cause.
  explicit Model(const std::filesystem::path& path);

  /// Of all parts, in order. Names and bytes last as long as the model.
  [[nodiscard]] const std::vector<Tensor>& tensors() const { return tensors_; }
  [[nodiscard]] const Header& metadata() const { return parts_.front().header; }

  /// An integer that is filed under the model's architecture, such as "expert_used_count".
  [[nodiscard]] std::optional<std::int64_t> parameter(std::string_view name) const;

 private:
  struct Part {
    platform::MappedFile file;
    Header header;
  };
  static Part open(const std::filesystem::path& path);

  std::vector<Part> parts_;
  std::vector<Tensor> tensors_;
};

}  // namespace kiln::gguf
