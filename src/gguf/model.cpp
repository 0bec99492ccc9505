#include "gguf/model.hpp"

#include <string>

#include "kiln/error.hpp"
#include "platform/text.hpp"

namespace kiln::gguf {
namespace {

constexpr std::int64_t max_parts = 99999;

[[noreturn]] void reject(const std::filesystem::path& path, std::string_view cause) {
  throw Error(ErrorCode::bad_file, text::cat("cannot read the model ", path, ": ", cause));
}

/// "-00002-of-00003.gguf" for the part numbered 1.
std::string part_suffix(std::int64_t number, std::int64_t count) {
  const auto five_digits = [](std::int64_t value) { return std::to_string(value + max_parts + 1).substr(1); };
  return text::cat('-', five_digits(number + 1), "-of-", five_digits(count), ".gguf");
}

}  // namespace

Model::Part Model::open(const std::filesystem::path& path) {
  platform::MappedFile file(path);
  try {
    Header header(file.bytes());
    return {std::move(file), std::move(header)};
  } catch (const Error& error) {
    reject(path, error.what());
  }
}

Model::Model(const std::filesystem::path& path) {
  Part named = open(path);
  const auto count = named.header.integer("split.count").value_or(1);
  if (count <= 1) {
    parts_.push_back(std::move(named));
  } else {
    const auto number = named.header.integer("split.no").value_or(0);
    const auto place = text::cat("it is part ", number + (number < max_parts ? 1 : 0), " of ", count);
    if (count > max_parts || number < 0 || number >= count) reject(path, place + ", which cannot be");
    const auto suffix = part_suffix(number, count);
    if (!path.string().ends_with(suffix)) {
      reject(path, text::cat(place, ", and the others can be found only if its name ends in ", suffix));
    }
    const auto stem = path.string().substr(0, path.string().size() - suffix.size());
    for (std::int64_t i = 0; i < count; ++i) {
      const std::filesystem::path sibling = platform::path_of(stem + part_suffix(i, count));
      std::error_code ignored;
      if (!exists(sibling, ignored)) reject(path, text::cat(place, ", and ", sibling, " is missing; download it too"));
      const Header& header = parts_.emplace_back(open(sibling)).header;
      if (header.integer("split.no") != i || header.integer("split.count") != count) {
        reject(sibling, "it is not the part that its name says; download it again");
      }
    }
  }
  for (const Part& part : parts_) {
    tensors_.insert(tensors_.end(), part.header.tensors().begin(), part.header.tensors().end());
  }
}

std::optional<std::int64_t> Model::parameter(std::string_view name) const {
  return metadata().integer(text::cat(metadata().string("general.architecture").value_or(""), '.', name));
}

}  // namespace kiln::gguf
