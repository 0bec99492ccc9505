// The rules of the nodes that move elements.
#include "ggml/rules.hpp"
#include "ops/rows/concat.hpp"
#include "ops/rows/copy.hpp"
#include "ops/rows/table.hpp"
#include "ops/shape/bytes.hpp"

namespace kiln::ggml {
namespace {

/// From 16 bits, many values lie halfway between two levels, where ggml's own quantisers disagree.
void require_same_rounding(const Tensor& to, const Tensor& from) {
  require(ops::block_length(to.type) == 1 || !ops::is_float(from) || ops::is(from, Format::f32), "between these types");
}

void copy(Node& node) {
  constexpr int destination = 1;  // CPY's result is a view of it
  node.ignore_source(destination);
  const Tensor x = node.source(0), y = node.result();
  require_same_rounding(y, x);
  node.is_of_bytes() ? node.emit(ops::CopyBytes{y, x}) : node.emit(ops::Copy{y, x});
}

void concat(Node& node) {
  constexpr int dimension = 0;
  const Tensor first = node.possibly_empty_source(0), second = node.possibly_empty_source(1), y = node.result();
  const int along = node.integer(dimension);
  // An i64 with gaps moves as its two words.
  if (ops::is(y, Integer::i64)) {
    for (const int offset : {0, 4}) {
      const auto word = [&](const Tensor& t) {
        return Tensor{static_cast<std::byte*>(t.data) + offset, Integer::i32, t.sizes, t.strides};
      };
      node.emit(ops::Concat{word(y), word(first), word(second), along});
    }
    return;
  }
  if (!node.is_of_bytes()) return node.emit(ops::Concat{y, first, second, along});
  node.emit(ops::CopyBytes{ops::sliced(y, along, 0, first.sizes.at(along)), first});
  node.emit(ops::CopyBytes{ops::sliced(y, along, first.sizes.at(along), second.sizes.at(along)), second});
}

void get_rows(Node& node) {
  const Tensor table = node.source(0), rows = node.source(1);
  require(table.sizes[2] == rows.sizes[1] && table.sizes[3] == rows.sizes[2], "from a table that repeats");
  node.emit(ops::GetRows{node.result(), {table}, rows});
}

void set_rows(Node& node) {
  constexpr int destination = 2;  // the result is a view of it
  node.ignore_source(destination);
  const Tensor x = node.source(0), rows = node.source(1), table = node.partly_written_result();
  if (!ops::is(x, Format::bf16)) require_same_rounding(table, x);  // a model in bf16 has no other way to its cache
  node.emit(ops::SetRows{table, x, rows});
}

void add_rows(Node& node) {
  const Tensor x = node.source(0), table = node.source(1), rows = node.dense_source(2);
  require(x.sizes[3] == 1 && table.sizes[2] * table.sizes[3] == 1, "in four dimensions");
  node.emit(ops::AddRows{node.result(), x, table, rows});
}

}  // namespace

Rules row_rules() {
  return {
      {"DUP", copy},          {"CONT", copy},         {"CPY", copy},        {"CONCAT", concat},
      {"GET_ROWS", get_rows}, {"SET_ROWS", set_rows}, {"ADD_ID", add_rows},
  };
}

}  // namespace kiln::ggml
