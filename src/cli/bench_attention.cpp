#include <array>
#include <memory>

#include "cli/attention_arguments.hpp"
#include "cli/profile_file.hpp"
#include "cli/targets.hpp"
#include "cli/values.hpp"
#include "measure/attention_bench.hpp"

namespace kiln::cli {
namespace {

using measure::Masking;

constexpr double max_elements = 0x1p31;

struct Arguments : DeviceArguments {
  std::vector<std::string> types;
  std::vector<std::string> shapes;
  std::optional<std::string> mask;
  HeadArguments heads;
};

Masking parse_masking(const std::string& word) {
  if (word == "none") return Masking::none;
  if (word == "causal") return Masking::causal;
  if (word != "tensor") wrong_usage("--mask takes causal, tensor or none, not '", word, "'");
  return Masking::tensor;
}

void check_size(const AttentionShape& shape, Masking masking) {
  const auto queries = static_cast<double>(shape.queries);
  const auto keys = static_cast<double>(shape.keys);
  const double rows = std::max(queries * shape.heads, keys * shape.kv_heads) * shape.sequences;
  if (rows * std::max(shape.head_size, shape.value_size) > max_elements ||
      (masking == Masking::tensor && queries * keys > max_elements)) {
    wrong_usage(shape.queries, 'x', shape.keys, " is too large: the limit is 2^31 elements an operand");
  }
}

std::vector<AttentionShape> shapes_of(const Arguments& arguments, Masking masking) {
  using Words = std::vector<std::string>;
  const Words types = arguments.types.empty() ? Words{"f16,q8_0"} : arguments.types;
  const Words sizes =
      arguments.shapes.empty() ? Words{"1x512,1x4096,1x32768,512x512,512x8192,4096x4096"} : arguments.shapes;
  std::vector<AttentionShape> shapes;
  for (const Format format : parse_formats("--type", types)) {
    for (const auto& item : items_of("--shape", sizes)) {
      const auto size = text::lower(item);
      const auto sides = text::split(size, 'x');
      if (sides.size() != 2) wrong_usage("--shape takes queries and keys, such as 512x8192, not '", item, "'");
      shapes.push_back(
          arguments.heads.shape(format, parse_count("--shape", sides[0]), parse_count("--shape", sides[1])));
      check_size(shapes.back(), masking);
    }
  }
  return shapes;
}

void print_row(const Console& console, const std::array<std::string, 8>& cells, std::string_view rung) {
  constexpr std::array<std::size_t, 8> widths{5, 9, 8, 10, 7, 9, 9, 8};
  std::string row;
  for (std::size_t i = 0; i < cells.size(); ++i) row += pad_left(' ' + cells[i], widths[i]);
  console.line(row, "  ", rung);
}

Json report(const AttentionShape& shape, const measure::AttentionResult& result, const Console& console) {
  const double gigabytes_a_second = result.kv_bytes / result.microseconds / 1e3;
  const double teraflops = result.operations / result.microseconds / 1e6;
  print_row(console,
            {std::string(name(shape.key_format)), std::to_string(shape.queries), std::to_string(shape.keys),
             fixed(result.microseconds, 2), fixed(gigabytes_a_second, 0), fixed(teraflops, 1),
             scientific(result.deviation.squared), fixed(100 * result.deviation.worst, 2) + '%'},
            text::cat(result.plan.name, result.correct ? "" : "  WRONG"));
  return Json::Object{{"operation", "attention"},
                      {"type", name(shape.key_format)},
                      {"value_type", name(shape.value_format.value_or(shape.key_format))},
                      {"queries", shape.queries},
                      {"keys", shape.keys},
                      {"heads", shape.heads},
                      {"kv_heads", shape.kv_heads},
                      {"head_size", shape.head_size},
                      {"value_size", shape.value_size},
                      {"sequences", shape.sequences},
                      {"target", result.plan.target},
                      {"rung", result.plan.name},
                      {"precision", name(result.plan.precision)},
                      {"microseconds", result.microseconds},
                      {"gb_per_second", gigabytes_a_second},
                      {"tflops", teraflops},
                      {"error", result.deviation.squared},
                      {"worst_error", result.deviation.worst},
                      {"correct", result.correct}};
}

Outcome bench(const Arguments& arguments, const Console& console) {
  const std::string mask = text::lower(text::trim(arguments.mask.value_or("causal")));
  const Masking masking = parse_masking(mask);
  const std::vector<AttentionShape> shapes = shapes_of(arguments, masking);

  const Runtime runtime(arguments.runtime_options());
  const measure::Gpu gpu(runtime.device(arguments.device_index()));
  console.line(gpu.device().profile().name, ": ", shapes[0].heads, " query and ", shapes[0].kv_heads,
               " KV heads of size ", shapes[0].head_size, ", mask: ", mask);
  print_row(console, {"type", "queries", "keys", "us", "GB/s", "TFLOP/s", "error", "worst"}, "rung");
  Json::Array cases;
  std::size_t wrong = 0;
  for (const AttentionShape& shape : shapes) {
    const measure::AttentionResult result = measure::bench_attention(gpu, shape, masking);
    cases.push_back(report(shape, result, console));
    wrong += result.correct ? 0 : 1;
  }
  if (wrong > 0) {
    complain(
        text::cat(wrong, " of ", count_of(shapes.size(), "result"),
                  " fell outside the rung's precision class; please report this, with the output of `kiln doctor`"));
  }
  return {Json::Object{{"gpu", to_json(gpu.device().profile())}, {"mask", mask}, {"cases", std::move(cases)}},
          wrong > 0 ? Status::failed : Status::done};
}

}  // namespace

Command bench_attention_command() {
  const auto arguments = std::make_shared<Arguments>();
  Command command{
      .name = "attention",
      .help = "Check and time attention",
      .options = {{"--type", "T[,T...]", &arguments->types, "Formats of the KV cache; default: f16,q8_0"},
                  {"--shape", "QxK[,QxK...]", &arguments->shapes, "Queries and keys; default: six, 1x512 to 4096x4096"},
                  {"--mask", "KIND", &arguments->mask,
                   "causal (default), tensor (the same, read from a mask) or none"}},
      .run = [arguments](const Console& console) { return bench(*arguments, console); }};
  arguments->heads.declare(command.options);
  arguments->declare(command.options);
  return command;
}

}  // namespace kiln::cli
