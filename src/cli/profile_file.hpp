#pragma once

#include <filesystem>
#include <vector>

#include "cli/json.hpp"
#include "kiln/profile.hpp"

namespace kiln::cli {

/// A GPU as `kiln doctor --json` lists it.
Json::Object to_json(const Profile& profile);

/// Reads what `kiln doctor --json` wrote, its list of GPUs, or one of them. Only the capability must be given.
std::vector<Profile> read_profiles(const std::filesystem::path& file);

}  // namespace kiln::cli
