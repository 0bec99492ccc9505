#include "jit/compilers.hpp"

#include <algorithm>

#include "cuda/names.hpp"
#include "cuda/search.hpp"
#include "platform/file.hpp"
#include "platform/text.hpp"
#include "target/gpus.hpp"

namespace kiln::jit {
namespace {

using platform::Path;
using text::cat;

/// The version, then the architectures.
std::string to_record(const target::Abilities& abilities) {
  return cat(abilities.version, ' ', text::join(abilities.architectures, " "));
}

target::Abilities from_record(std::string_view record) {
  std::vector<int> numbers;
  for (const std::string_view word : text::split(record, ' '))
    numbers.push_back(text::parse_number<int>(word).value_or(0));
  if (numbers.size() < 2) return {};
  return {numbers.front(), {numbers.begin() + 1, numbers.end()}};
}

}  // namespace

Compiler::Compiler(Path file, cache::Store& store) : file_(std::move(file)) {
  const auto identity = platform::file_identity(file_);
  const cache::Key key = cache::Hasher().add("nvrtc abilities 1").add(identity.value_or("")).finish();
  if (identity) abilities_ = from_record(store.find_record(key).value_or(""));
  if (abilities_.version >= cuda::Nvrtc::oldest_version) return;
  abilities_ = {};
  try {
    if (const cuda::Compilation trial = load().compile({}); !trial.succeeded)
      throw Error(ErrorCode::no_compiler, cat(file_, " cannot compile an empty source: ", trial.log));
    abilities_ = {load().version(), load().architectures()};
    if (identity) store.put_record(key, to_record(abilities_));
  } catch (const Error& error) {
    problem_ = error.what();
  }
}

const cuda::Nvrtc& Compiler::load() const {
  const std::scoped_lock lock(mutex_);
  return loaded_ ? *loaded_ : loaded_.emplace(file_);
}

Compilers::Compilers(std::optional<Path> named, Folders folders, cache::Store& store)
    : named_(std::move(named)), folders_(std::move(folders)), store_(store) {}

std::vector<Path> Compilers::find_files() const {
  if (!named_) return cuda::find_libraries(folders_(), cuda::file_prefix("nvrtc"));
  const auto real = platform::real_path(*named_);
  if (!real) return {};
  if (std::error_code ignored; !is_directory(*real, ignored)) return {*real};
  std::vector<Path> folders = cuda::folders_below(*real);
  folders.insert(folders.begin(), *real);
  return cuda::find_libraries(folders, cuda::file_prefix("nvrtc"));
}

const std::vector<std::unique_ptr<Compiler>>& Compilers::all() {
  const std::scoped_lock lock(mutex_);
  if (found_) return *found_;
  std::vector<std::unique_ptr<Compiler>> compilers;
  for (const Path& file : find_files()) {
    auto compiler = std::make_unique<Compiler>(file, store_);
    const auto is_older = [&](const auto& other) { return other->abilities().version < compiler->abilities().version; };
    const auto place = std::ranges::find_if(compilers, is_older);
    compilers.insert(place, std::move(compiler));
  }
  // One that came alone, as in a package, borrows the headers of an older one of its major version.
  for (auto one = compilers.rbegin(); one != compilers.rend(); ++one) {
    (*one)->include_dirs = cuda::toolkit_include_dirs((*one)->file());
    if (!(*one)->include_dirs.empty() || one == compilers.rbegin()) continue;
    const Compiler& older = **std::prev(one);
    if (older.abilities().version / 1000 == (*one)->abilities().version / 1000)
      (*one)->include_dirs = older.include_dirs;
  }
  return found_.emplace(std::move(compilers));
}

std::optional<Assignment> Compilers::assign(const target::Destination& destination, bool for_ptx) {
  std::optional<Assignment> best;
  for (const auto& compiler : all()) {
    const target::Target ptx{destination.actual, target::Target::Kind::ptx};
    if (for_ptx && !loads(destination, ptx, compiler->abilities().version)) continue;
    const auto target = target::choose_target(destination, compiler->abilities());
    if (target && (!best || fitness(destination, *target) > fitness(destination, best->target))) {
      best = {compiler.get(), *target};
    }
  }
  return best;
}

std::vector<Path> Compilers::toolkit_of(int version) {
  for (const auto& compiler : all()) {
    if (compiler->abilities().version == version) return compiler->include_dirs;
  }
  return {};
}

std::string Compilers::problem() {
  std::vector<std::string> problems;
  for (const auto& compiler : all()) {
    if (compiler->problem().empty()) return {};
    problems.push_back(compiler->problem());
  }
  const std::string details = problems.empty() ? "" : cat(" (", text::join(problems, "; "), ")");
  if (named_) {
    return cat("KILN_NVRTC names ", *named_, ", where there is no working NVRTC", details,
               "; name NVRTC's library or a toolkit's folder, or unset it");
  }
  return cat("no working NVRTC was found", details,
             "; install the CUDA Toolkit or NVIDIA's package nvidia-cuda-nvrtc, or set KILN_NVRTC");
}

std::string Compilers::why_none(const target::Destination& destination, const std::string& label) {
  if (const std::string broken = problem(); !broken.empty())
    return cat("nothing can be compiled for ", label, ": ", broken);
  if (const auto for_cubins = assign(destination)) {
    const std::string driver = target::version_name(destination.driver_version);
    return cat("a driver for CUDA ", driver, " cannot load PTX from NVRTC ",
               target::version_name(for_cubins->version()), "; use a newer driver, or an NVRTC no newer than ", driver,
               " that supports ", label);
  }
  std::vector<std::string> versions;
  bool driver_too_old = false;
  for (const auto& compiler : all()) {
    if (!compiler->problem().empty()) continue;
    const std::string version = target::version_name(compiler->abilities().version);
    if (versions.empty() || versions.back() != version) versions.push_back(version);
    driver_too_old |= choose_target({destination.planned, destination.actual, 0}, compiler->abilities()).has_value();
  }
  std::string message = cat(label, " is not supported by NVRTC ", text::join(versions, " or "));
  if (named_) message += ", which KILN_NVRTC names";
  if (driver_too_old) message += cat(", under a driver for CUDA ", target::version_name(destination.driver_version));
  const std::string wanted = compiler_to_install(destination);
  if (wanted.empty()) return message + "; update the driver";
  return cat(message, driver_too_old ? "; update the driver, or " : "; ",
             named_ ? cat("point KILN_NVRTC at NVRTC ", wanted) : cat("install NVRTC ", wanted, " or set KILN_NVRTC"));
}

}  // namespace kiln::jit
