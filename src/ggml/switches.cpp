#include "ggml/switches.hpp"

#include "kiln/error.hpp"
#include "platform/process.hpp"
#include "platform/text.hpp"

namespace kiln::ggml {

bool Switches::declines(std::string_view operation) const {
  return !declined.empty() && (declined.contains("all") || declined.contains(text::lower(operation)));
}

Switches Switches::parse(std::string_view words) {
  Switches switches;
  const std::string lower = text::lower(words);
  for (const std::string_view word : text::split(lower, ',')) {
    if (word == "no-fusion") {
      switches.fuse = false;
    } else if (word == "no-graphs") {
      switches.capture = false;
    } else if (word == "no-yield") {
      switches.yields_cores = false;
    } else if (word == "steps") {
      switches.list_steps = true;
    } else if (word == "twice") {
      switches.twice = true;
    } else if (word == "no-cpu") {
      switches.use_cpu = false;
    } else if (constexpr std::string_view prefix = "decline="; word.starts_with(prefix)) {
      switches.declined.emplace(text::trim(word.substr(prefix.size())));
    } else {
      throw Error(
          ErrorCode::invalid_argument,
          text::cat("KILN_GGML_DEBUG has '", word,
                    "'; use no-fusion, no-graphs, no-cpu, no-yield, steps, twice or decline=OPERATION, with commas"));
    }
  }
  return switches;
}

Switches Switches::of_environment() {
  Switches switches = parse(platform::environment("KILN_GGML_DEBUG").value_or(""));
  switches.peer_access = platform::environment("GGML_CUDA_P2P").has_value();
  if (const auto value = platform::environment("GGML_OP_OFFLOAD_MIN_BATCH")) {
    const auto tokens = text::parse_number<std::int64_t>(*value);
    if (!tokens) {
      throw Error(ErrorCode::invalid_argument,
                  text::cat("GGML_OP_OFFLOAD_MIN_BATCH is '", *value, "'; give a number of tokens, such as 32"));
    }
    switches.least_tokens_to_upload = *tokens;
  }
  return switches;
}

}  // namespace kiln::ggml
