#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/command.hpp"
#include "kiln/attention.hpp"

namespace kiln::cli {

/// The options that give an attention's heads and sequences. The defaults are those of Llama 3 8B.
struct HeadArguments {
  std::optional<std::string> heads;
  std::optional<std::string> kv_heads;
  std::optional<std::string> head_size;
  std::optional<std::string> value_size;
  std::optional<std::string> value_type;
  std::optional<std::string> sequences;

  void declare(std::vector<Option>& options);
  [[nodiscard]] AttentionShape shape(Format format, int queries, int keys) const;
};

Command explain_attention_command();
Command bench_attention_command();

}  // namespace kiln::cli
