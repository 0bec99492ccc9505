#include "jit/warm.hpp"

#include <chrono>
#include <memory>
#include <set>

#include "api/catalogue.hpp"
#include "cache/config.hpp"
#include "cli/model_weights.hpp"
#include "cli/ollama_store.hpp"
#include "cli/progress_bar.hpp"
#include "cli/targets.hpp"
#include "cli/values.hpp"
#include "jit/shared.hpp"
#include "measure/kernels.hpp"
#include "platform/file.hpp"

namespace kiln::cli {
namespace {

constexpr int max_jobs = 1024;

struct Arguments : TargetArguments {
  std::vector<std::string> models;
  std::vector<std::string> records;
  std::vector<std::string> types;
  std::vector<std::string> kv_types;
  std::optional<std::string> jobs;
  bool check = false;
  bool shared = false;
};

/// Of the attention in one stack of layers, in which those with a sliding window may differ. A 0 stands for every size.
std::vector<int> head_sizes(const gguf::Model& model, std::string_view stack) {
  const auto parameter = [&](const std::string& name) { return model.parameter(text::cat(stack, name)); };
  const auto heads = parameter("attention.head_count").value_or(0);
  const auto implied = heads > 0 ? parameter("embedding_length").value_or(0) / heads : 0;

  std::vector<int> sizes;
  for (const std::string layers : {"", "_swa"}) {
    const auto keys = parameter("attention.key_length" + layers).value_or(layers.empty() ? implied : 0);
    const auto size = std::max(keys, parameter("attention.value_length" + layers).value_or(0));
    if (size > 0 && size <= INT32_MAX) sizes.push_back(static_cast<int>(size));
  }
  // Some files count the heads layer by layer.
  if (sizes.empty() && parameter("block_count")) sizes.push_back(0);
  return sizes;
}

/// Returns the types in it that kiln has no kernels for.
std::vector<std::string> add_model(WarmRequest& request, const std::filesystem::path& file) {
  const gguf::Model model(file);
  const ModelWeights weights = find_weights(model, file.string());
  for (const auto& tensor : weights.distinct) request.weights.push_back(tensor.shape);
  // A graph may multiply activations by each other, or by a view of any of its weights.
  request.views.insert(request.views.end(), {Format::f32, Format::f16});
  for (const auto& tensor : weights.distinct) request.views.push_back(tensor.shape.format);
  for (const char* stack : {"", "vision.", "audio."})
    std::ranges::copy(head_sizes(model, stack), std::back_inserter(request.head_sizes));
  if (!request.head_sizes.empty() && request.kv_formats.empty()) request.kv_formats.push_back(Format::f16);
  return {weights.skipped_types.begin(), weights.skipped_types.end()};
}

WarmResult run_warmup(WarmRequest request, bool has_model) {
  const ProgressBar bar;
  request.progress = [&](const WarmProgress& progress) { bar.show(progress.done, progress.total, progress.kernel); };
  // A record says exactly what is wanted. Any other warm-up also serves `kiln bench`.
  const bool with_bench = request.records.empty() || !request.weights.empty();
  return jit::warm(request, [&, named = api::catalogue_of(request, has_model)](const Profile& profile) {
    auto ladders = with_bench ? measure::ladders() : std::vector<jit::Ladder>();
    for (auto& ladder : named(profile)) ladders.push_back(std::move(ladder));
    return ladders;
  });
}

void print_summary(const WarmResult& result, bool check, double seconds, const Console& console) {
  for (const auto& missing : result.missing) console.line("missing: ", missing);
  if (check) {
    console.line(count_of(result.cached, "kernel"), " cached, ", result.missing.size(), " missing");
  } else {
    console.line(count_of(result.compiled, "kernel"), " compiled, ", result.cached, " already cached; ",
                 cache::format_size(result.bytes), " of code, in ", fixed(seconds, 1), " s");
  }
  if (result.lowest_driver != 0) console.line("They load on driver ", result.lowest_driver, " and later.");
}

Outcome warm(const Arguments& arguments, const Console& console) {
  const auto start = std::chrono::steady_clock::now();
  WarmRequest request{.kv_formats = parse_formats("--kv-type", arguments.kv_types),
                      .records = platform::paths_of(arguments.records),
                      .jobs = arguments.jobs ? parse_count("--jobs", *arguments.jobs, 0, max_jobs) : 0,
                      .check = arguments.check};
  for (const Format format : parse_formats("--type", arguments.types)) request.weights.push_back({.format = format});
  std::vector<std::string> skipped_types;
  for (const auto& name : arguments.models) {
    for (const auto& file : model_files(name))
      std::ranges::move(add_model(request, file), std::back_inserter(skipped_types));
  }

  Options options = arguments.runtime_options();
  if (arguments.shared) options.cache_shared = true;
  const Runtime runtime(options);
  request.devices = arguments.devices(runtime, Arguments::Default::every_gpu);
  const WarmResult result = run_warmup(request, !arguments.models.empty());
  const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();

  std::set<int> architectures;
  for (const Device& device : request.devices) architectures.insert(device.profile().capability);
  SkippedTargets skipped(architectures.size(), arguments.strict);
  for (const auto& target : result.skipped) skipped.add(target);
  print_summary(result, arguments.check, seconds, console);
  Outcome outcome = skipped.outcome({{"compiled", result.compiled},
                                     {"cached", result.cached},
                                     {"missing", result.missing},
                                     {"bytes", result.bytes},
                                     {"seconds", seconds},
                                     {"lowest_driver", result.lowest_driver},
                                     {"skipped_types", skipped_types}});
  if (!result.missing.empty()) {
    complain(text::cat(
        "the cache lacks ", count_of(result.missing.size(), "kernel"),
        arguments.check
            ? "; run this without --check"
            : "; it needs a KILN_CACHE_DIR that can be written, and a KILN_CACHE_MAX_SIZE that holds them all"));
    outcome.status = Status::failed;
  }
  if (const std::size_t unsent = jit::Shared::of(runtime).store.unsent(); unsent > 0 && arguments.strict) {
    complain(text::cat("the server did not take ", count_of(unsent, "kernel"),
                       "; mend it, and warm again from an empty folder"));
    outcome.status = Status::failed;
  }
  return outcome;
}

}  // namespace

Command warm_command() {
  const auto arguments = std::make_shared<Arguments>();
  Command command{
      .name = "warm",
      .help = "Fill the cache; with no model, type or record, with every general kernel",
      .options = {{"--model", "FILE.gguf", &arguments->models, "What this model needs; it may be a name of Ollama's"},
                  {"--replay", "RECORD", &arguments->records, "What a run with KILN_RECORD asked for"},
                  {"--type", "T[,T...]", &arguments->types, "Products with weights of these formats, of any shape"},
                  {"--kv-type", "T[,T...]", &arguments->kv_types, "Attention on these KV caches; for a model, f16"},
                  {"--jobs", "N", &arguments->jobs, "Compile this many at once; default: one a core"},
                  {"--check", "", &arguments->check, "Compile nothing, and fail unless every best rung is cached"},
                  {"--shared", "", &arguments->shared, "Let other users read the cache"}},
      .run = [arguments](const Console& console) { return warm(*arguments, console); }};
  arguments->declare(command.options);
  return command;
}

}  // namespace kiln::cli
