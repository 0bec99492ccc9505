#pragma once

#include "gguf/writer.hpp"
#include "measure/random.hpp"

namespace kiln::test {

/// Two distinct Q8_0 matrices, one of them twice, and a set of experts; beside a vector and a type that kiln lacks.
inline GgufWriter small_model() {
  GgufWriter writer;
  const auto add = [&](std::string_view name, std::int64_t rows, std::int64_t columns, std::int64_t matrices) {
    const auto bytes = measure::random_weights({Format::q8_0, rows, columns, matrices}, 1);
    const std::vector<std::int64_t> extents{columns, rows, matrices};
    writer.tensor(name, 8, {extents.begin(), extents.end()},
                  {reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  };
  writer.string("general.architecture", "test").u32("test.expert_used_count", 2);
  add("blk.0.attn_q.weight", 1024, 1024, 1);
  add("blk.1.attn_q.weight", 1024, 1024, 1);
  add("output.weight", 3001, 352, 1);
  add("blk.0.ffn_up_exps.weight", 512, 512, 4);
  writer.tensor("output_norm.weight", 0, {8}, std::string(32, '\0'));
  writer.tensor("blk.0.ffn_down.weight", 9, {32, 2}, std::string(72, '\0'));
  return writer;
}

}  // namespace kiln::test
