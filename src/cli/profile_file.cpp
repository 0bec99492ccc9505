#include "cli/profile_file.hpp"

#include <nlohmann/json.hpp>

#include "cli/console.hpp"
#include "platform/file.hpp"
#include "platform/text.hpp"
#include "target/gpus.hpp"

namespace kiln::cli {
namespace {

using Document = nlohmann::json;

constexpr std::uint64_t max_file_bytes = 1 << 20;

template <class... Parts>
[[noreturn]] void reject(const Parts&... parts) {
  throw Error(ErrorCode::bad_file, text::cat(parts...));
}

int read_count(const Document& gpu, const char* key, int otherwise) {
  if (!gpu.contains(key)) return otherwise;
  const Document& count = gpu[key];
  if (!count.is_number_unsigned() || count > INT32_MAX) reject('"', key, "\" must be a whole number, 0 or more");
  return count.get<int>();
}

/// What holds for every GPU of this one's capability.
Profile read_architecture(const Document& gpu) {
  if (!gpu.is_object() || !gpu.contains("capability")) reject("a GPU in it has no \"capability\"");
  const Document& capability = gpu["capability"];
  if (capability.is_structured()) reject("\"capability\" must be such as 86 or \"8.6\"");
  // A whole profile may be of a GPU that is newer than this program.
  if (capability.is_number_unsigned() && capability >= 30 && gpu.contains("smpbo") && gpu.contains("tensor_cores")) {
    return {.capability = read_count(gpu, "capability", 0)};
  }
  const auto known = parse_targets(capability.is_string() ? capability.get<std::string>() : capability.dump());
  if (known.size() != 1) reject("\"capability\" must name one GPU");
  return known.front();
}

/// As --driver takes it.
int read_driver_version(const Document& gpu) {
  const Document version = gpu.value("driver_version", Document(0));
  try {
    return version == 0 ? 0
                        : parse_driver_version(version.is_string()   ? version.get<std::string>()
                                               : version.is_number() ? version.dump()
                                                                     : "");
  } catch (const Error& error) {
    reject("\"driver_version\": ", error.what());
  }
}

/// A later `kiln doctor` may write more keys, so these are no error.
void warn_of_unknown_keys(const Document& gpu) {
  constexpr std::string_view read = "name, capability, smpbo, multiprocessors, tensor_cores, driver_version";
  constexpr std::string_view reported = "index, target, compiler, features, problem, cublas, cublas_problem";
  for (const auto& [key, value] : gpu.items()) {
    if (std::ranges::count(text::split(read, ','), key) + std::ranges::count(text::split(reported, ','), key) == 0)
      warn(text::cat("the profile's key ", Document(key).dump(), " is ignored; its keys are ", read));
  }
}

Profile read_profile(const Document& gpu) {
  Profile profile = read_architecture(gpu);
  profile.name = gpu.value("name", profile.name);
  profile.smpbo = read_count(gpu, "smpbo", profile.smpbo);
  profile.multiprocessors = read_count(gpu, "multiprocessors", 0);
  profile.tensor_cores = gpu.value("tensor_cores", target::has_tensor_cores(profile.capability, profile.name));
  profile.driver_version = read_driver_version(gpu);
  warn_of_unknown_keys(gpu);
  return profile;
}

}  // namespace

Json::Object to_json(const Profile& profile) {
  return {{"name", profile.name},
          {"capability", profile.capability},
          {"smpbo", profile.smpbo},
          {"multiprocessors", profile.multiprocessors},
          {"tensor_cores", profile.tensor_cores},
          {"driver_version", profile.driver_version}};
}

std::vector<Profile> read_profiles(const std::filesystem::path& file) {
  const std::string text = platform::read_file(file, max_file_bytes);
  try {
    const auto document = Document::parse(text);
    const Document& gpus = document.contains("gpus") ? document["gpus"] : document;
    if (!gpus.is_array()) return {read_profile(gpus)};
    if (gpus.empty()) reject("it lists no GPU");
    std::vector<Profile> profiles;
    for (const Document& gpu : gpus) profiles.push_back(read_profile(gpu));
    return profiles;
  } catch (const std::exception& error) {
    reject("cannot read the profile ", file, ": ", error.what(),
           "; write one, in UTF-8, with `kiln doctor --json` on the machine that has the GPU");
  }
}

}  // namespace kiln::cli
