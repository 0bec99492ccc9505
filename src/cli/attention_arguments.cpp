#include "cli/attention_arguments.hpp"

#include "cli/values.hpp"
#include "ops/attention/operands.hpp"

namespace kiln::cli {

void HeadArguments::declare(std::vector<Option>& options) {
  options.insert(options.end(),
                 {{"--heads", "N", &heads, "Query heads; default: 32"},
                  {"--kv-heads", "N", &kv_heads, "KV heads; default: 8, or with --heads as many as those"},
                  {"--head-size", "N", &head_size, "Default: 128"},
                  {"--value-size", "N", &value_size, "Default: the head size"},
                  {"--value-type", "T", &value_type, "The values' format; default: that of the keys"},
                  {"--sequences", "N", &sequences, "Default: 1"}});
}

AttentionShape HeadArguments::shape(Format format, int queries, int keys) const {
  return ops::checked({.queries = queries,
                       .keys = keys,
                       .heads = parse_count("--heads", heads.value_or("32")),
                       .kv_heads = parse_count("--kv-heads", kv_heads.value_or(heads.value_or("8"))),
                       .head_size = parse_count("--head-size", head_size.value_or("128")),
                       .value_size = value_size ? parse_count("--value-size", *value_size) : 0,
                       .sequences = parse_count("--sequences", sequences.value_or("1")),
                       .key_format = format,
                       .value_format = value_type ? parse_format(*value_type) : format});
}

}  // namespace kiln::cli
