#include "trial/tune.hpp"

#include <map>
#include <memory>

#include "cli/model_weights.hpp"
#include "cli/ollama_store.hpp"
#include "cli/targets.hpp"
#include "cli/values.hpp"
#include "jit/shared.hpp"
#include "ops/matmul/plan.hpp"

namespace kiln::cli {
namespace {

struct Arguments : DeviceArguments {
  std::vector<std::string> models;
  std::vector<std::string> types;
};

struct Task {
  jit::Ladder ladder;
  std::vector<WeightsShape> shapes;
};

std::vector<WeightsShape> shapes_of(const Arguments& arguments) {
  std::vector<Format> formats = parse_formats("--type", arguments.types);
  if (formats.empty() && arguments.models.empty()) formats = {Format::q4_0, Format::q8_0, Format::q4_k, Format::q6_k};
  std::vector<WeightsShape> shapes;
  for (const Format format : formats) shapes.insert(shapes.end(), {{format, 14336, 4096}, {format, 4096, 4096}});
  for (const std::string& file : arguments.models) {
    const gguf::Model model(model_files(file).front());
    for (const auto& tensor : find_weights(model, file).distinct) shapes.push_back(tensor.shape);
  }
  return shapes;
}

Json report(const std::string& subject, const trial::Tuned& tuned, const Console& console) {
  console.line(subject, tuned.timings.empty() ? ": only " + tuned.winner : "");
  Json::Array timings;
  for (const auto& [rung, microseconds] : tuned.timings) {
    console.line(pad_left(fixed(microseconds, 1), 10), " us  ", rung, rung == tuned.winner ? "  chosen" : "");
    timings.emplace_back(Json::Object{{"name", rung}, {"microseconds", microseconds}});
  }
  return Json::Object{{"subject", subject}, {"chosen", tuned.winner}, {"timings", std::move(timings)}};
}

Outcome tune(const Arguments& arguments, const Console& console) {
  const std::vector<WeightsShape> shapes = shapes_of(arguments);
  const Runtime runtime(arguments.runtime_options());
  if (!jit::Shared::of(runtime).settings.compile) wrong_usage("nothing is tuned while KILN_COMPILE is never");
  const Device device = runtime.device(arguments.device_index());
  std::map<std::string, Task> tasks;
  for (const WeightsShape& shape : shapes) {
    for (const jit::Ladder& ladder : ops::matmul_ladders(device.profile(), shape)) {
      if (trial::is_tunable(ladder))
        tasks.try_emplace(ladder.subject, Task{ladder, {}}).first->second.shapes.push_back(shape);
    }
  }
  Json::Array results;
  for (const auto& [subject, task] : tasks)
    results.push_back(report(subject, trial::tune(*jit::Engine::of(device), task.ladder, task.shapes), console));
  console.line("The cache keeps these choices for every ", device.profile().name, '.');
  return {Json::Object{{"gpu", device.profile().name}, {"products", std::move(results)}}};
}

}  // namespace

Command tune_command() {
  const auto arguments = std::make_shared<Arguments>();
  Command command{
      .name = "tune",
      .help = "Time the products' kernels on this GPU, and remember the fastest",
      .options = {{"--model", "FILE.gguf", &arguments->models, "On this model's shapes and formats"},
                  {"--type", "T[,T...]", &arguments->types, "On usual shapes; without a model, q4_0,q8_0,q4_k,q6_k"}},
      .run = [arguments](const Console& console) { return tune(*arguments, console); }};
  arguments->declare(command.options);
  return command;
}

}  // namespace kiln::cli
