#include "ops/recurrent/recurrence.hpp"

#include <bit>

#include "ops/recurrent/chunked.hpp"
#include "ops/strided.hpp"
#include "platform/text.hpp"
#include "recurrent/one_token.cuh"

namespace kiln::ops {
namespace {

using std::int64_t;
using view::SerialLayout;

// In the order of Update.
constexpr std::array names{"delta_net", "selective_scan", "linear_attention", "wkv6", "wkv7"};
constexpr std::array serial_kernels{view::kSerialDelta, view::kSerialMamba, view::kSerialLinear, view::kSerialWkv6,
                                    view::kSerialWkv7};

view::GeneralKernel serial_kernel(const Recurrence& r, const view::RecurrenceArguments& a) {
  const bool is_aligned = a.states.wide && !r.keys_outermost && a.k.sizes[0] % 4 == 0 && a.q.wide && a.k.wide &&
                          (a.gate.sizes[0] == 1 || a.gate.wide);
  if (a.v.sizes[2] == 1 && is_aligned && r.update <= Update::mamba)
    return r.update == Update::delta ? view::kOneDelta : view::kOneMamba;
  return serial_kernels.at(static_cast<int>(r.update));
}

void launch_serial(Planner& planner, const Recurrence& r, int64_t first_token, const view::StateArguments& states) {
  view::RecurrenceArguments arguments = arguments_of(r, first_token, r.v.sizes[2] - first_token);
  arguments.states = states;
  const auto lanes = std::max<unsigned>(
      std::bit_ceil(gpu::ceil_div<unsigned>(r.k.sizes[0], SerialLayout::kLaneColumns)), SerialLayout::kLeastLanes);
  const unsigned rows = SerialLayout::kThreads / lanes;
  const int64_t unit_heads = r.update == Update::mamba ? arguments.group : 1;
  const Dim3 grid(gpu::ceil_div<int64_t>(unit_heads * r.v.sizes[0], rows), r.v.sizes[1] / unit_heads, r.v.sizes[3]);
  planner.launch(serial_kernel(r, arguments), {.grid = grid, .block = {lanes, rows}}, arguments);
}

}  // namespace

std::string Recurrence::name() const {
  return text::cat(if_given(states.rows, "gather+"), if_given(rate_bias, "bias+"), names.at(static_cast<int>(update)),
                   if_given(skip, "+skip"));
}

void Recurrence::list(Operands& operands) const {
  operands.writes(y, States::beside_result);
  operands.reads({&v, &q, &k, &gate, &rate, &first, &second, &rate_bias, &skip});
  states.list(operands);
}

void Recurrence::check() const {
  const Check check(names.at(static_cast<int>(update)));
  const int64_t heads = v.sizes[1], tokens = v.sizes[2], sequences = v.sizes[3];
  const int64_t columns = k.sizes[0], key_heads = k.sizes[1];
  check.tensor("v", v, Types::f32);
  check.f32("y", y, v.sizes);
  if (is_empty(v)) check.fail("v is empty");
  if (columns < 1 || columns > SerialLayout::kMostColumns || key_heads < 1 || heads % key_heads != 0 || heads > 65535)
    check.fail("k has from 1 to 256 channels, and its heads divide those of v, which has up to 65535");

  const auto operand = [&](const char* name, const Tensor& tensor, bool is_needed, Sizes sizes) {
    if (given(tensor) != is_needed)
      check.fail(text::cat(name, is_needed ? " is missing" : " is not one of its operands"));
    for (int d = &tensor == &q || &tensor == &k ? 3 : 2; d < 4; ++d) {
      if (tensor.sizes.at(d) == 1) sizes.at(d) = 1;
    }
    if (is_needed) check.f32(name, tensor, sizes);
  };
  const bool is_mamba = update == Update::mamba;
  operand("q", q, true, {columns, key_heads, tokens, sequences});
  operand("k", k, true, {columns, key_heads, tokens, sequences});
  operand("the gate", gate, true,
          {gate.sizes[0] == 1 ? 1 : columns, heads, is_mamba ? 1 : tokens, is_mamba ? 1 : sequences});
  operand("the rate", rate, update <= Update::mamba, {1, heads, tokens, sequences});
  operand("first", first, update >= Update::wkv6, {columns, heads, tokens, sequences});
  operand("second", second, update == Update::wkv7, {columns, heads, tokens, sequences});
  operand("the rate's bias", rate_bias, is_mamba && given(rate_bias), {1, heads, 1, 1});
  operand("the skip", skip, is_mamba && given(skip), {1, heads, 1, 1});
  states.check(check, check.count("elements in a state", {columns, v.sizes[0], heads}), sequences);
}

void Recurrence::plan(Planner& planner) const {
  const view::StateArguments all = states.plan(planner);
  // Chunks give no snapshots, so they end at the oldest one.
  const int later = all.snapshots - 1;
  if (!plan_chunks(planner, *this, v.sizes[2] - later, all)) return launch_serial(planner, *this, 0, all);
  view::StateArguments rest = resumed(all, later);
  rest.snapshots = later;
  if (later > 0) launch_serial(planner, *this, v.sizes[2] - later, rest);
}

view::RecurrenceArguments arguments_of(const Recurrence& r, int64_t first_token, int64_t tokens) {
  const auto part = [&](const Tensor& tensor) {
    view::Strided result = strided(tensor.sizes[2] > 1 ? sliced(tensor, 2, first_token, tokens) : tensor);
    result.sizes[2] = static_cast<int>(tokens);
    return result;
  };
  return {.y = part(r.y),
          .q = part(r.q),
          .k = part(r.k),
          .v = part(r.v),
          .gate = part(r.gate),
          .rate = part(r.rate),
          .first = part(r.first),
          .second = part(r.second),
          .rate_bias = part(r.rate_bias),
          .skip = part(r.skip),
          .states = {},
          .key_heads = static_cast<int>(r.k.sizes[1]),
          .group = static_cast<int>(r.v.sizes[1] / r.k.sizes[1]),
          .scale = r.scale,
          .keys_outermost = r.keys_outermost};
}

view::StateArguments resumed(view::StateArguments states, int snapshot) {
  states.table = states.snapshot(0, snapshot);
  states.row_stride = states.sequence_stride;
  states.rows = nullptr;
  states.spare = nullptr;
  return states;
}

}  // namespace kiln::ops
