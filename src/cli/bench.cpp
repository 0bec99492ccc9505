#include <memory>

#include "cli/attention_arguments.hpp"
#include "cli/bench_table.hpp"
#include "cli/experts.hpp"
#include "cli/model_weights.hpp"
#include "cli/ollama_store.hpp"
#include "cli/targets.hpp"
#include "cli/values.hpp"
#include "measure/random.hpp"

namespace kiln::cli {
namespace {

constexpr double max_elements = 0x1p32;
constexpr int max_tokens = 1 << 20;

struct Arguments : DeviceArguments {
  std::optional<std::string> model;
  std::vector<std::string> types;
  std::vector<std::string> shapes;
  std::vector<std::string> rows;
  std::vector<std::string> columns;
  std::vector<std::string> tokens;
  ExpertArguments experts;
  bool no_cublas = false;
};

using Tensors = std::vector<ModelWeights::Tensor>;

std::vector<std::string> or_default(const std::vector<std::string>& given, const char* otherwise) {
  return given.empty() ? std::vector<std::string>{otherwise} : given;
}

std::vector<std::pair<int, int>> parse_sizes(const Arguments& arguments) {
  std::vector<std::pair<int, int>> sizes;
  for (const auto& item : items_of("--shape", arguments.shapes)) {
    const auto shape = text::lower(item);
    const auto sides = text::split(shape, 'x');
    if (sides.size() != 2) wrong_usage("--shape takes rows and columns, such as 14336x4096, not '", item, "'");
    sizes.emplace_back(parse_count("--shape", sides[0]), parse_count("--shape", sides[1]));
  }
  if (!sizes.empty() && arguments.rows.empty() && arguments.columns.empty()) return sizes;
  for (const int rows : parse_counts("--n", or_default(arguments.rows, "14336"))) {
    for (const int columns : parse_counts("--k", or_default(arguments.columns, "4096")))
      sizes.emplace_back(rows, columns);
  }
  return sizes;
}

/// Their bytes are made when their turn comes.
Tensors random_tensors(const Arguments& arguments) {
  Tensors tensors;
  for (const auto& [rows, columns] : parse_sizes(arguments)) {
    for (const Format format : parse_formats("--type", or_default(arguments.types, "q4_0,q8_0,q4_k,q6_k"))) {
      if (columns % block_length(format) != 0) {
        wrong_usage("a row of ", name(format), " must be a multiple of ", block_length(format), " long, not ", columns);
      }
      tensors.push_back({{}, {format, rows, columns, arguments.experts.matrices()}, {}, arguments.experts.used()});
    }
  }
  return tensors;
}

ModelWeights model_tensors(const Arguments& arguments, const gguf::Model& model) {
  if (!arguments.shapes.empty() || !arguments.rows.empty() || !arguments.columns.empty() ||
      arguments.experts.used() != 0) {
    wrong_usage("--model gives the shapes, so leave out --shape, --n, --k and --experts");
  }
  ModelWeights weights = find_weights(model, *arguments.model);
  if (arguments.types.empty()) return weights;
  const auto wanted = parse_formats("--type", arguments.types);
  std::erase_if(weights.distinct, [&](const auto& tensor) {
    return std::find(wanted.begin(), wanted.end(), tensor.shape.format) == wanted.end();
  });
  if (weights.distinct.empty()) wrong_usage(*arguments.model, " has no weights of that --type");
  return weights;
}

void check_size(const ModelWeights::Tensor& tensor, int tokens) {
  const auto rows = static_cast<double>(tensor.shape.rows);
  const auto columns = static_cast<double>(tensor.shape.columns);
  const double weights = rows * columns * static_cast<double>(tensor.shape.matrices);
  const double vectors = std::max(rows * std::max(tensor.experts_used, 1), columns) * tokens;
  if (tokens > max_tokens || vectors > max_elements || (tensor.bytes.empty() && weights > max_elements)) {
    wrong_usage(tensor.shape.rows, 'x', tensor.shape.columns, " with ", count_of(tokens, "token"),
                " is too large: the limits are 2^32 elements an operand and 2^20 tokens");
  }
}

Outcome bench(const Arguments& arguments, const Console& console) {
  const auto token_counts = parse_counts("--m", or_default(arguments.tokens, "1,8,512"));
  std::optional<gguf::Model> model;
  if (arguments.model) model.emplace(model_files(*arguments.model).front());
  const auto weights = model ? model_tensors(arguments, *model) : ModelWeights{random_tensors(arguments), {}};
  for (const auto& tensor : weights.distinct) {
    for (const int tokens : token_counts) check_size(tensor, tokens);
  }

  const Runtime runtime(arguments.runtime_options());
  const measure::Gpu gpu(runtime.device(arguments.device_index()));
  BenchTable table(gpu, console, !arguments.no_cublas);
  for (const auto& tensor : weights.distinct) {
    const auto random = model ? std::vector<std::byte>() : measure::random_weights(tensor.shape, 1);
    const measure::MatmulBench bench(gpu, tensor.shape, model ? tensor.bytes : random);
    table.begin(tensor, bench.load_microseconds());
    for (const int tokens : token_counts) table.add(tokens, bench.run(tokens, tensor.experts_used));
  }
  return table.outcome({{"skipped_types", weights.skipped_types}});
}

}  // namespace

Command bench_command() {
  const auto arguments = std::make_shared<Arguments>();
  Command command{
      .name = "bench",
      .help = "Run the kernels on the GPU, check them and time them",
      .options = {{"--model", "FILE.gguf", &arguments->model, "Each distinct shape and type of this model's weights"},
                  {"--type", "T[,T...]", &arguments->types, "Formats, or all; default: q4_0,q8_0,q4_k,q6_k"},
                  {"--shape", "NxK[,NxK...]", &arguments->shapes, "Rows and columns of weights; default: 14336x4096"},
                  {"--n", "N[,N...]", &arguments->rows, "Rows, each with every --k"},
                  {"--k", "K[,K...]", &arguments->columns, "Columns"},
                  {"--m", "M[,M...]", &arguments->tokens, "Token counts; default: 1,8,512"},
                  {"--no-cublas", "", &arguments->no_cublas, "Do not time cuBLAS beside kiln"}},
      .run = [arguments](const Console& console) { return bench(*arguments, console); },
      .subcommands = {bench_attention_command()}};
  arguments->experts.declare(command.options);
  arguments->declare(command.options);
  return command;
}

}  // namespace kiln::cli
