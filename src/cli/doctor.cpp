#include <array>

#include "cli/command.hpp"
#include "cli/profile_file.hpp"
#include "kiln/diagnosis.hpp"
#include "kiln/kiln.h"
#include "platform/file.hpp"
#include "platform/process.hpp"
#include "target/gpus.hpp"

namespace kiln::cli {
namespace {

constexpr std::size_t label_width = 11;

template <class... Parts>
void row(const Console& console, std::string_view label, const Parts&... parts) {
  console.line(pad_right(label, label_width), parts...);
}

Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json report_driver(const Diagnosis& diagnosis, const Console& console) {
  const int version = diagnosis.driver_version;
  const auto cuda = version == 0 ? "" : target::version_name(version);
  if (version != 0) row(console, "driver", "runs CUDA ", cuda);
  if (!diagnosis.driver_problem.empty()) row(console, version == 0 ? "driver" : "", diagnosis.driver_problem);
  return Json::Object{{"version", version}, {"cuda", or_null(cuda)}, {"problem", or_null(diagnosis.driver_problem)}};
}

Json report_gpu(const Diagnosis::Gpu& gpu, const Console& console) {
  const Profile& profile = gpu.profile;
  std::vector<std::string_view> features;
  features.reserve(gpu.features.size());
  for (const Feature feature : gpu.features) features.push_back(name(feature));

  row(console, text::cat("GPU ", gpu.index), profile.name, ", capability ", profile.capability / 10, '.',
      profile.capability % 10, ", ", profile.multiprocessors, " SMs, ", profile.smpbo,
      " bytes of shared memory a block", profile.tensor_cores ? "" : ", no tensor cores");
  if (!gpu.target.empty()) row(console, "", "compiled for ", gpu.target, " by NVRTC ", gpu.compiler);
  if (!features.empty()) row(console, "", "features: ", text::join(features, " "));
  if (!gpu.problem.empty()) row(console, "", "problem: ", gpu.problem);
  row(console, "", "cuBLAS: ", gpu.cublas.empty() ? gpu.cublas_problem : gpu.cublas.string());

  Json::Object report = to_json(profile);
  report.insert(report.end(), {{"index", gpu.index},
                               {"target", or_null(gpu.target)},
                               {"compiler", or_null(gpu.compiler)},
                               {"features", features},
                               {"problem", or_null(gpu.problem)},
                               {"cublas", or_null(gpu.cublas.string())},
                               {"cublas_problem", or_null(gpu.cublas_problem)}});
  return report;
}

Json report_compiler(const Diagnosis::Compiler& compiler, const Console& console) {
  row(console, "NVRTC", compiler.version, compiler.version.empty() ? "" : " in ", compiler.file);
  if (!compiler.architectures.empty()) row(console, "", "for sm_", text::join(compiler.architectures, " "));
  if (!compiler.problem.empty()) row(console, "", "problem: ", compiler.problem);
  return Json::Object{{"file", compiler.file},
                      {"version", or_null(compiler.version)},
                      {"architectures", compiler.architectures},
                      {"problem", or_null(compiler.problem)}};
}

/// Whether the folder can be written, or made.
bool is_writable(std::filesystem::path folder) {
  std::error_code ignored;
  folder = absolute(folder, ignored);
  while (!exists(folder, ignored) && folder.has_relative_path()) folder = folder.parent_path();
  return is_directory(folder, ignored) && platform::can_write(folder);
}

Json report_cache(const Diagnosis& diagnosis, const Console& console) {
  const bool writable = !diagnosis.cache_dir.empty() && is_writable(diagnosis.cache_dir);
  row(console, "cache", diagnosis.cache_dir.empty() ? "none" : diagnosis.cache_dir.string());
  if (!writable) row(console, "", "problem: new kernels cannot be stored; set KILN_CACHE_DIR to a writable folder");
  for (const auto& folder : diagnosis.cache_readonly) row(console, "", "read-only: ", folder);
  return Json::Object{{"folder", or_null(diagnosis.cache_dir.string())},
                      {"writable", writable},
                      {"readonly", diagnosis.cache_readonly}};
}

Json report_variables(const Console& console) {
  constexpr std::array names{"KILN_CACHE_DIR",    "KILN_CACHE_READONLY",  "KILN_CACHE_MAX_SIZE", "KILN_CACHE_REMOTE",
                             "KILN_CACHE_SHARED", "KILN_NVRTC",           "KILN_COMPILE",        "KILN_PRECISION",
                             "KILN_RECORD",       "KILN_TARGET",          "KILN_SMPBO",          "KILN_PDL",
                             "KILN_LOG",          "CUDA_VISIBLE_DEVICES", "CUDA_HOME",           "CUDA_PATH"};
  Json::Object variables;
  for (const char* variable : names) {
    auto value = platform::environment(variable);
    if (!value) continue;
    // The URL may hold a password, and this report is for pasting in public.
    if (variable == std::string_view("KILN_CACHE_REMOTE")) value = "(set)";
    row(console, variables.empty() ? "variables" : "", variable, '=', *value);
    variables.emplace_back(variable, *value);
  }
  return variables;
}

Outcome doctor(const Console& console) {
  row(console, "kiln", kiln_version());
  const Json variables = report_variables(console);
  const Diagnosis diagnosis = diagnose(Runtime());
  const Json driver = report_driver(diagnosis, console);
  Json::Array gpus;
  for (const auto& gpu : diagnosis.gpus) gpus.push_back(report_gpu(gpu, console));
  Json::Array compilers;
  for (const auto& compiler : diagnosis.compilers) compilers.push_back(report_compiler(compiler, console));
  if (!diagnosis.compiler_problem.empty()) row(console, "NVRTC", diagnosis.compiler_problem);
  for (const auto& library : diagnosis.cublas) row(console, "cuBLAS", library);
  if (diagnosis.cublas.empty()) row(console, "cuBLAS", "not found; kiln works without it");

  return {Json::Object{{"version", kiln_version()},
                       {"driver", driver},
                       {"gpus", gpus},
                       {"compilers", compilers},
                       {"compiler_problem", or_null(diagnosis.compiler_problem)},
                       {"cublas", diagnosis.cublas},
                       {"cache", report_cache(diagnosis, console)},
                       {"variables", variables}}};
}

}  // namespace

Command doctor_command() {
  return {.name = "doctor", .help = "Show the driver, GPUs, compilers and cache, and what to install", .run = doctor};
}

}  // namespace kiln::cli
