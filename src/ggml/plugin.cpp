#include "ggml/plugin.hpp"

#include <cstdio>
#include <cstring>

#include "ggml/tables.hpp"
#include "platform/process.hpp"
#include "platform/system.hpp"
#include "platform/text.hpp"
#include "trial/first_use.hpp"

namespace kiln::ggml {
namespace {

using text::cat;

/// Not ggml's log: llama-cli and llama-bench hide that, --fit mutes it while kiln first sees a model, and it is not
/// flushed at exit.
void to_standard_error(LogLevel /*level*/, std::string_view text) {
  std::fputs(cat("kiln: ", text, '\n').c_str(), stderr);
}

Plugin& plugin_of(const abi::Registry* registry) { return *static_cast<Plugin*>(registry->context); }

}  // namespace

std::unique_ptr<Plugin> Plugin::open(const Lookup& lookup, Options options, const jit::Machine& machine) noexcept {
  std::optional<Runtime> runtime;
  try {
    if (!options.log) options.log = to_standard_error;
    runtime = jit::Shared::runtime(options, machine);
    jit::Shared::of(*runtime).try_ladder = trial::before_first_use;
    return std::unique_ptr<Plugin>(new Plugin(lookup, *runtime));
  } catch (const std::exception& error) {
    const std::string message = cat("not used: ", error.what());
    runtime ? jit::Shared::of(*runtime).log.write(LogLevel::warn, message) : options.log(LogLevel::warn, message);
    return nullptr;
  }
}

Plugin::Plugin(const Lookup& lookup, Runtime runtime) : host_(lookup), runtime_(std::move(runtime)) {
  const abi::RegistryLayout& layout = host_.layout.registry;
  const int version = host_.interface_version();
  std::memcpy(registry_.words.data(), &version, sizeof version);
  registry_.set(layout.name, [](abi::Registry* /*registry*/) { return "Kiln"; });
  registry_.set(layout.device_count, [](abi::Registry* registry) { return plugin_of(registry).gpus_.size(); });
  registry_.set(layout.device, [](abi::Registry* registry, std::size_t index) {
    const auto& gpus = plugin_of(registry).gpus_;
    return index < gpus.size() ? &gpus[index]->table : nullptr;
  });
  registry_.context = this;
  const Switches switches = Switches::of_environment();

  std::vector<std::string> obstacles;
  for (int index = 0; index < std::max(runtime_.device_count(), 1); ++index) {  // with none, device(0) says why
    try {
      for (int copy = 0; copy < (switches.twice ? 2 : 1); ++copy) add(runtime_.device(index), switches);
    } catch (const Error& error) {
      obstacles.emplace_back(error.what());
    }
  }
  if (gpus_.empty()) throw Error(ErrorCode::no_device, text::join(obstacles, "; "));
  for (const std::string& obstacle : obstacles) log().write(LogLevel::warn, cat("a GPU is not used: ", obstacle));
  if (switches.peer_access) connect_peers();
  pinned_ = pinned_buffer_type(*gpus_.front());
  announce_rivals();
}

void Plugin::add(const Device& device, const Switches& switches) {
  auto gpu = std::make_unique<Gpu>(host_, switches, device, cat("Kiln", gpus_.size()));
  if (const std::string obstacle = gpu->warmer.obstacle(ops::general_problem()); !obstacle.empty()) {
    throw Error(ErrorCode::no_compiler, obstacle);
  }
  // Ollama takes a device for CUDA's by that word alone. Otherwise it turns flash attention off, and counts the card
  // twice.
  if (platform::library_path().value_or("").parent_path().filename() == platform::ollama_folder)
    gpu->description += ", CUDA by kiln";
  gpu->table = device_table(*gpu, &registry_);
  gpu->buffer_type = device_buffer_type(*gpu);
  gpu->host_buffer_type = &pinned_;
  gpus_.push_back(std::move(gpu));
}

// Without this, the driver takes a copy between two GPUs through the host's memory.
void Plugin::connect_peers() const {
  for (const auto& from : gpus_) {
    for (const auto& to : gpus_) {
      const cuda::GpuPtr &sender = from->engine->gpu(), &receiver = to->engine->gpu();
      if (sender == receiver) continue;
      int reaches = 0;
      sender->driver().can_access_peer.unchecked(&reaches, sender->device(), receiver->device());
      CUcontext peer = to->engine->enter().context();
      const auto scope = from->engine->enter();
      const CUresult result =
          reaches != 0 ? sender->driver().enable_peer_access.unchecked(peer, 0) : CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
      const bool is_direct = result == CUDA_SUCCESS || result == CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED;
      log().write(is_direct ? LogLevel::info : LogLevel::warn,
                  cat(from->name, " copies to ", to->name,
                      is_direct ? " directly" : " through the host, since the driver gives it no peer access"));
    }
  }
}

// llama.cpp gives a GPU to the first backend that shows it. They are matched by name here, since asking ggml-cuda for a
// PCI id would make it take memory on that GPU.
void Plugin::announce_rivals() const {
  for (abi::Device* rival : host_.devices()) {
    const std::string_view description = host_.ggml.backend_dev_description(rival);
    std::vector<std::string_view> names;
    for (const auto& gpu : gpus_) {
      if (gpu->device.profile().name == description) names.emplace_back(gpu->name);
    }
    if (names.empty()) continue;
    log().write(LogLevel::warn, cat(host_.ggml.backend_dev_name(rival), " comes first for the ", description,
                                    ", so llama.cpp uses kiln only with --device ", text::join(names, ",")));
    return;
  }
}

bool Plugin::serves(const Lookup& lookup) const {
  if (lookup("ggml_version") == reinterpret_cast<void*>(host_.ggml.version)) return true;
  log().once(LogLevel::warn,
             "not used by a second copy of ggml in this process; load a copy of kiln's file for that one");
  return false;
}

void Plugin::keep_ggml_cuda() {
  if (host_.ggml.backend_register == nullptr || host_.ggml.backend_load == nullptr) return;
  for (const auto& neighbour : {platform::library_path(), platform::program_path()}) {
    std::error_code error;
    const std::filesystem::path file =
        neighbour.value_or("").replace_filename(cat(platform::library_prefix, "ggml-cuda", platform::library_suffix));
    if (!neighbour || !exists(file, error)) continue;
    host_.ggml.backend_register(&registry_);  // ggml passes over it when it comes again
    host_.ggml.backend_load(file.string().c_str());
    return;
  }
}

}  // namespace kiln::ggml
