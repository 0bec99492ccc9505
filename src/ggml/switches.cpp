#include "ggml/switches.hpp"

#include "kiln/error.hpp"
#include "platform/text.hpp"

namespace kiln::ggml {

Switches Switches::parse(std::string_view words) {
  Switches switches;
  const std::string lower = text::lower(words);
  for (const std::string_view word : text::split(lower, ',')) {
    if (word == "no-fusion") {
      switches.fuse = false;
    } else if (word == "no-graphs") {
      switches.capture = false;
    } else if (word == "steps") {
      switches.list_steps = true;
    } else if (word == "twice") {
      switches.twice = true;
    } else {
      throw Error(ErrorCode::invalid_argument,
                  text::cat("KILN_GGML_DEBUG has '", word, "'; use no-fusion, no-graphs, steps or twice, with commas"));
    }
  }
  return switches;
}

}  // namespace kiln::ggml
