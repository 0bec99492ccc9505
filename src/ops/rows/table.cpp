#include "ops/rows/table.hpp"

#include "formats/weights.hpp"
#include "kiln/layers.hpp"
#include "ops/rows/conversion.hpp"

namespace kiln {
namespace ops {
namespace {

using view::InterpreterArguments;
using Table = InterpreterArguments::Table;

void check_numbers(const Check& check, const Tensor& rows, const Tensor& moved) {
  check.tensor("rows", rows, Types::integers);
  check.shape("rows", rows, {moved.sizes[1], rows.sizes[1], rows.sizes[2], 1});
  check.repeats("rows", rows, {moved.sizes[1], moved.sizes[2], moved.sizes[3], 1});
}

void check_table(const Check& check, const Tensor& table, const Tensor& rows, const Tensor& moved) {
  check_numbers(check, rows, moved);
  check.shape("the table", table, {moved.sizes[0], table.sizes[1], table.sizes[2], table.sizes[3]});
  check.repeats("the table", table, {moved.sizes[0], table.sizes[1], moved.sizes[2], moved.sizes[3]});
}

void check_raw_bits(const Check& check, Tensor to, Tensor from) {
  if (!is_empty(to) && !is_empty(from)) as_raw_bits(check, to, from);
}

void plan_from_repacked(const GetRows& get, const Weights& table, Planner& planner) {
  const Weights::State& weights = Weights::State::of(table);
  const RowSpace space(Check("get_rows"), get.y);
  const Tensor matrices{weights.data, weights.shape.format, get.table.tensor.sizes, {0, 0, weights.matrix_bytes, 0}};
  view::BlockArguments arguments{};
  arguments.floats = space.repeated(get.y);
  arguments.blocks = space.table(matrices, get.rows, arguments.lookup);
  launch_blocks(planner, space, {weights.shape.format, ConversionKey::Kind::decode_repacked}, arguments);
}

}  // namespace

std::vector<jit::Problem> GetRows::problems() const {
  return {is_quantized(table.tensor) && !is_quantized(y) ? table_problem(std::get<Format>(table.tensor.type))
                                                         : general_problem()};
}

void GetRows::check() const {
  const Check check("get_rows");
  check.tensor("y", y, table.repacked ? Types::floats : Types::all);
  check.tensor("the table", table.tensor, Types::all);
  check_table(check, table.tensor, rows, y);
  check_conversion(check, y, table.tensor);
  if (is_quantized(y) && y.type != table.tensor.type) check.fail("it does not quantise; use set_rows or copy");
  check_raw_bits(check, y, table.tensor);
}

void GetRows::plan(Planner& planner) const {
  if (is_empty(y)) return;
  if (table.repacked) return plan_from_repacked(*this, *table.repacked, planner);
  const Check check("get_rows");
  Tensor to = y;
  Tensor from = table.tensor;
  as_raw_bits(check, to, from);
  const RowSpace space(check, to);
  InterpreterArguments arguments{};
  arguments.table = Table::x;
  arguments.y = space.repeated(to);
  arguments.x = space.table(from, rows, arguments.lookup);
  convert(planner, space, to, from, arguments);
}

std::vector<jit::Problem> SetRows::problems() const { return conversion_problems(table, x); }

void SetRows::check() const {
  const Check check("set_rows");
  check.tensor("the table", table, Types::all);
  check.tensor("x", x, Types::all);
  check_numbers(check, rows, x);
  check.shape("the table", table, {x.sizes[0], table.sizes[1], x.sizes[2], x.sizes[3]});
  check_conversion(check, table, x);
  if (is_quantized(x) && x.type != table.type) check.fail("it does not decode; use get_rows or copy");
  check_raw_bits(check, table, x);
}

void SetRows::plan(Planner& planner) const {
  if (is_empty(x) || is_empty(table)) return;
  const Check check("set_rows");
  Tensor to = table;
  Tensor from = x;
  as_raw_bits(check, to, from);
  const RowSpace space(check, from);
  InterpreterArguments arguments{};
  arguments.table = Table::y;
  arguments.y = space.table(to, rows, arguments.lookup);
  arguments.x = space.repeated(from);
  convert(planner, space, to, from, arguments);
}

void AddRows::check() const {
  const Check check("add_rows");
  check.tensor("y", y, Types::floats);
  check.tensor("x", x, Types::floats);
  check.tensor("the table", table, Types::floats);
  check.shape("x", x, y.sizes);
  check_table(check, table, rows, y);
}

void AddRows::plan(Planner& planner) const {
  if (is_empty(y)) return;
  const RowSpace space(Check("add_rows"), y);
  InterpreterArguments arguments{};
  arguments.table = Table::operand;
  arguments.y = space.repeated(y);
  arguments.x = space.repeated(x);
  arguments.operands[0] = space.table(table, rows, arguments.lookup);
  launch_interpreter(planner, space, arguments, std::array{ChainStep{Function::add}});
}

}  // namespace ops

void get_rows(const Device& device, const Tensor& y, const Tensor& table, const Tensor& rows, Stream stream) {
  ops::run(device, ops::GetRows{y, {table}, rows}, stream);
}

void get_rows(const Tensor& y, const Weights& table, const Tensor& rows, Stream stream) {
  const Weights::State& weights = Weights::State::of(table);
  weights.check_exists();
  const auto [format, row_count, columns, matrices] = table.shape();
  ops::run(
      weights.engine->device(),
      ops::GetRows{
          y, {dense(weights.data, format, {columns, row_count, matrices}), std::make_shared<Weights>(table)}, rows},
      stream);
}

void set_rows(const Device& device, const Tensor& table, const Tensor& x, const Tensor& rows, Stream stream) {
  ops::run(device, ops::SetRows{table, x, rows}, stream);
}

void add_rows(const Device& device, const Tensor& y, const Tensor& x, const Tensor& table, const Tensor& rows,
              Stream stream) {
  ops::run(device, ops::AddRows{y, x, table, rows}, stream);
}

}  // namespace kiln
