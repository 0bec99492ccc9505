#include "ggml/plugin.hpp"

#include "ggml/tables.hpp"
#include "platform/process.hpp"
#include "platform/text.hpp"

namespace kiln::ggml {
namespace {

using text::cat;

Options logging_to(const HostLog& log, Options options) {
  options.log = [&log](LogLevel level, std::string_view text) {
    // What is let through was asked for, with KILN_LOG, so it must not be hidden as llama.cpp's own detail is.
    log(level == LogLevel::error ? abi::Level::error : abi::Level::warn, text);
  };
  return options;
}

}  // namespace

std::unique_ptr<Plugin> Plugin::open(const Lookup& lookup, Options options, const jit::Machine& machine) noexcept {
  try {
    return std::unique_ptr<Plugin>(new Plugin(lookup, std::move(options), machine));
  } catch (const std::exception& error) {
    const HostLog log(lookup);
    log(abi::Level::warn, cat("not used: ", error.what()));
    return nullptr;
  }
}

Plugin::Plugin(const Lookup& lookup, Options options, const jit::Machine& machine)
    : host_(lookup), runtime_(jit::Shared::runtime(logging_to(host_.log, std::move(options)), machine)) {
  registry_ = {
      .generation = host_.generation(),
      .name = [](abi::Registry* /*registry*/) { return "Kiln"; },
      .device_count = [](abi::Registry* registry) { return static_cast<Plugin*>(registry->context)->cards_.size(); },
      .device =
          [](abi::Registry* registry, std::size_t index) {
            const auto& cards = static_cast<Plugin*>(registry->context)->cards_;
            return index < cards.size() ? &cards[index]->table : nullptr;
          },
      .context = this};
  const Switches switches = Switches::parse(platform::environment("KILN_GGML_DEBUG").value_or(""));

  std::vector<std::string> obstacles;
  for (int index = 0; index < std::max(runtime_.device_count(), 1); ++index) {  // with none, device(0) says why
    try {
      for (int copy = 0; copy < (switches.twice ? 2 : 1); ++copy) add(runtime_.device(index), switches);
    } catch (const Error& error) {
      obstacles.emplace_back(error.what());
    }
  }
  if (cards_.empty()) throw Error(ErrorCode::no_device, text::join(obstacles, "; "));
  for (const std::string& obstacle : obstacles) host_.log(abi::Level::warn, cat("a GPU is not used: ", obstacle));
  pinned_ = pinned_buffer_type(*cards_.front());
}

void Plugin::add(const Device& device, const Switches& switches) {
  auto card = std::make_unique<Card>(host_, switches, device, cat("Kiln", cards_.size()));
  if (const std::string obstacle = card->warmer.obstacle({Need::Kind::layers}); !obstacle.empty()) {
    throw Error(ErrorCode::no_compiler, obstacle);
  }
  card->table = device_table(*card, &registry_);
  card->buffer_type = device_buffer_type(*card);
  card->host_buffer_type = &pinned_;
  cards_.push_back(std::move(card));
}

}  // namespace kiln::ggml
