#include "target/gpus.hpp"

#include <algorithm>
#include <array>

#include "platform/text.hpp"

namespace kiln::target {
namespace {

using text::cat;

constexpr auto known_architectures = std::to_array<Architecture>({
    {35, 48, 11060, 11080, 0, false, "Kepler", "Tesla K40, GTX 780", Evidence::through_ptx},
    {37, 48, 11060, 11080, 0, false, "Kepler", "Tesla K80"},
    {50, 48, 11060, 12090, 0, false, "Maxwell", "GTX 750"},
    {52, 48, 11060, 12090, 0, false, "Maxwell", "GTX 980, Tesla M40"},
    {53, 48, 11060, 12090, 0, true, "Maxwell", "Jetson Nano"},
    {60, 48, 11060, 12090, 0, false, "Pascal", "Tesla P100"},
    {61, 48, 11060, 12090, 0, false, "Pascal", "GTX 1080, Tesla P40", Evidence::through_ptx},
    {62, 48, 11060, 12090, 0, true, "Pascal", "Jetson TX2"},
    {70, 96, 11060, 12090, 0, false, "Volta", "V100", Evidence::through_ptx},
    {72, 96, 11060, 12090, 0, true, "Volta", "Jetson Xavier"},
    {75, 64, 11060, 0, 0, false, "Turing", "RTX 2080, T4, GTX 1660", Evidence::through_ptx},
    {80, 163, 11060, 0, 0, false, "Ampere", "A100", Evidence::through_ptx},
    {86, 99, 11060, 0, 0, false, "Ampere", "RTX 3090, A10"},
    {87, 163, 11060, 0, 0, true, "Ampere", "Jetson Orin"},
    {88, 99, 13000, 0, 0, true, "Ampere", ""},
    {89, 99, 11080, 0, 0, false, "Ada", "RTX 4090, L4", Evidence::through_ptx},
    {90, 227, 11080, 0, 0, false, "Hopper", "H100, H200", Evidence::run},
    {100, 227, 12080, 0, 100, false, "Blackwell", "B200"},
    {101, 227, 12080, 12090, 101, true, "Blackwell", "Thor under CUDA 12"},
    {103, 227, 12090, 0, 100, false, "Blackwell", "B300"},
    {107, 227, 13040, 0, 100, false, "Rubin", ""},
    {110, 227, 13000, 0, 110, true, "Blackwell", "Jetson Thor"},
    {120, 99, 12080, 0, 120, false, "Blackwell", "RTX 5090"},
    {121, 99, 12090, 0, 120, false, "Blackwell", "DGX Spark"},
});

/// The driver release that came with each CUDA version.
struct Release {
  int driver;
  int cuda;
};
constexpr auto releases = std::to_array<Release>({
    {450, 11000}, {455, 11010}, {460, 11020}, {465, 11030}, {470, 11040}, {495, 11050}, {510, 11060},
    {515, 11070}, {520, 11080}, {525, 12000}, {530, 12010}, {535, 12020}, {545, 12030}, {550, 12040},
    {555, 12050}, {560, 12060}, {570, 12080}, {575, 12090}, {580, 13000}, {590, 13010},
});

/// "sm_86", "86", "8.6", "8.6+PTX", "86-real", "compute_75" and "sm_90a" name a GPU, as they do in build systems.
std::optional<int> parse_capability(std::string_view text) {
  for (const std::string_view prefix : {"sm_", "sm", "compute_"}) {
    if (text.starts_with(prefix)) text.remove_prefix(prefix.size());
  }
  for (const std::string_view suffix : {"+ptx", "-real", "-virtual", "a", "f"}) {
    if (text.ends_with(suffix)) text.remove_suffix(suffix.size());
  }
  std::string digits(text);
  if (digits.size() >= 3 && digits[digits.size() - 2] == '.') digits.erase(digits.size() - 2, 1);
  return text::parse_number<int>(digits);
}

std::string known_targets() {
  std::string list;
  for (const Architecture& architecture : known_architectures) list += cat("sm_", architecture.capability, ", ");
  return cat("kiln knows ", list, "and all");
}

}  // namespace

std::span<const Architecture> architectures() { return known_architectures; }

const Architecture* find_architecture(int capability) {
  const auto found = std::ranges::find(known_architectures, capability, &Architecture::capability);
  return found != known_architectures.end() ? &*found : nullptr;
}

Profile profile_of(const Architecture& architecture) {
  return {.name = cat("sm_", architecture.capability),
          .capability = architecture.capability,
          .smpbo = architecture.smpbo_kib << 10,
          .tensor_cores = architecture.capability >= 70};
}

bool has_tensor_cores(int capability, std::string_view name) {
  if (!some_lack_tensor_cores(capability)) return capability >= 70;
  // The chips TU116 and TU117, as they are sold for games, laptops and workstations.
  constexpr std::array without{"GTX 16", "MX450", "MX550",  " T400",  " T500",
                               " T550",  " T600", " T1000", " T1200", " T2000"};
  return std::ranges::none_of(without, [&](const char* part) { return name.find(part) != std::string_view::npos; });
}

int sensible_smpbo(int capability, int reported) {
  constexpr int least = 48 << 10;  // every CUDA GPU since Fermi has this much
  const Architecture* known = find_architecture(capability);
  const int most = known != nullptr ? known->smpbo_kib << 10 : 4 << 20;
  if (reported >= least && reported <= most) return reported;
  return known != nullptr ? most : least;
}

int first_driver_release_for_ptx(int cuda_version) {
  const auto found = std::ranges::lower_bound(releases, cuda_version, {}, &Release::cuda);
  return found != releases.end() ? found->driver : releases.back().driver;
}

int first_driver_release(int cuda_version) { return first_driver_release_for_ptx(cuda_version / 1000 * 1000); }

std::string version_name(int cuda_version) { return cat(cuda_version / 1000, ".", cuda_version % 1000 / 10); }

}  // namespace kiln::target

namespace kiln {

std::vector<Profile> parse_targets(std::string_view list) {
  std::string names = text::lower(list);
  std::ranges::replace_if(
      names, [](char c) { return c == ';' || c == ' ' || c == '\t' || c == '\n'; }, ',');
  std::vector<Profile> profiles;
  const auto add = [&](const target::Architecture& architecture) {
    const Profile profile = target::profile_of(architecture);
    if (std::ranges::find(profiles, profile) == profiles.end()) profiles.push_back(profile);
  };
  for (const std::string_view name : text::split(names, ',')) {
    if (name == "all") {
      std::ranges::for_each(target::architectures(), add);
    } else if (name == "all-major") {
      for (const target::Architecture& architecture : target::architectures()) {
        if (architecture.capability % 10 == 0) add(architecture);
      }
    } else if (name == "native") {
      throw Error(ErrorCode::invalid_argument,
                  "'native' is no architecture; for this machine's GPUs, name no target, or use Runtime::device()");
    } else if (const auto* known = target::find_architecture(target::parse_capability(name).value_or(0))) {
      add(*known);
    } else {
      throw Error(ErrorCode::invalid_argument, text::cat("unknown target '", name, "'; ", target::known_targets()));
    }
  }
  if (profiles.empty()) throw Error(ErrorCode::invalid_argument, "no target was named; " + target::known_targets());
  return profiles;
}

int parse_driver_version(std::string_view text) {
  std::string number = text::lower(text::trim(text));
  if (number.starts_with('r')) number.erase(0, 1);
  const auto parts = text::split(number, '.');
  const int first = parts.empty() ? 0 : text::parse_number<int>(parts[0]).value_or(0);
  const int second = parts.size() < 2 ? 0 : text::parse_number<int>(parts[1]).value_or(-1);
  if (second >= 0) {
    if (first >= 11 && first < 100 && second < 100) return 1000 * first + 10 * second;
    if (first >= 11000 && first < 100000 && parts.size() == 1) return first;
    if (first >= target::releases.front().driver && first < 2000) {
      return std::prev(std::ranges::upper_bound(target::releases, first, {}, &target::Release::driver))->cuda;
    }
  }
  throw Error(ErrorCode::invalid_argument,
              text::cat("'", text,
                        "' is no driver that kiln supports; give a release from 450 on, such as 570.86, "
                        "or the CUDA version that it runs, such as 12.8"));
}

}  // namespace kiln
