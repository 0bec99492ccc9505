#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

namespace kiln::cli {

/// What --model names: that file or, if there is none, the files of that model in Ollama's store, its weights first.
std::vector<std::filesystem::path> model_files(std::string_view name);

}  // namespace kiln::cli
