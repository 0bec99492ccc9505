#include <fstream>
#include <memory>

#include "cli/targets.hpp"
#include "cli/values.hpp"
#include "jit/source/sources.hpp"
#include "platform/file.hpp"

namespace kiln::cli {
namespace {

struct Arguments : TargetArguments {
  std::string file;
  std::vector<std::string> entries;
  std::vector<std::string> options;
  std::vector<std::string> definitions;
  std::vector<std::string> include_dirs;
  std::vector<std::string> features;
  std::optional<std::string> shared_bytes;
  std::optional<std::string> output;
  bool pdl = false;
  bool shared = false;
};

Candidate candidate_of(const Arguments& arguments) {
  Candidate candidate{.file = platform::path_of(arguments.file),
                      .entry = text::join(arguments.entries, "; "),
                      .include_dirs = platform::paths_of(arguments.include_dirs),
                      .options = arguments.options,
                      .pdl = arguments.pdl};
  if (arguments.file.empty()) wrong_usage("the source file's name is empty");
  refuse_dash(arguments.output.value_or(""));
  for (const auto& definition : arguments.definitions) {
    const auto equals = definition.find('=');
    const std::string key(text::trim(std::string_view(definition).substr(0, equals)));
    candidate.definitions[key] = equals == std::string::npos ? "1" : definition.substr(equals + 1);
  }
  for (const auto& feature : items_of("--require", arguments.features))
    candidate.needs.push_back(parse_feature(feature));
  if (arguments.shared_bytes) candidate.shared_bytes = parse_bytes("--shared-bytes", *arguments.shared_bytes);
  return candidate;
}

/// For one of several targets, "out.cubin" becomes "out.sm_86.cubin".
std::filesystem::path output_for(std::filesystem::path file, const Device& device) {
  return file.replace_extension(platform::path_of(architecture_of(device.profile()) + file.extension().string()));
}

void write_code(const Kernel& kernel, const std::filesystem::path& file, const Candidate& candidate) {
  const jit::Sources sources(candidate, false);
  for (const jit::Sources::Visit& source : sources.visits()) {
    if (std::error_code absent; equivalent(file, platform::path_of(source.path), absent))
      wrong_usage("-o ", file, " would overwrite the source, or a header of it; name another file");
  }
  std::ofstream out(file, std::ios::binary);
  out.write(reinterpret_cast<const char*>(kernel.code().data()), std::ssize(kernel.code()));
  out.close();
  if (!out) platform::fail("write", file);
}

Outcome compile(const Arguments& arguments, const Console& console) {
  const Candidate candidate = candidate_of(arguments);
  Options options = arguments.runtime_options();
  if (arguments.shared) options.cache_shared = true;
  const Runtime runtime(options);
  const auto devices = arguments.devices(runtime, Arguments::Default::first_gpu);

  const bool wants_ptx = text::lower(arguments.output.value_or("")).ends_with(".ptx");
  Json::Array kernels;
  SkippedTargets skipped(devices.size(), arguments.strict);
  for (const Device& device : devices) {
    skipped.attempt(device, [&] {
      const Kernel kernel = wants_ptx ? device.ptx(candidate) : device.kernel(candidate);
      const auto* origin = kernel.from_cache() ? "cache" : "compiled";
      Json::Object report{{"target", kernel.plan().target},
                          {"origin", origin},
                          {"key", kernel.key()},
                          {"compiler", kernel.compiler()},
                          {"bytes", kernel.code().size()}};
      std::string written;
      if (arguments.output) {
        written =
            devices.size() == 1 ? *arguments.output : output_for(platform::path_of(*arguments.output), device).string();
        write_code(kernel, platform::path_of(written), candidate);
        report.emplace_back("file", written);
      }
      console.line(pad_right(kernel.plan().target, 12), pad_right(origin, 10), "NVRTC ", kernel.compiler(), "  key ",
                   kernel.key(), "  ", kernel.code().size(), " bytes", written.empty() ? "" : " in ", written);
      kernels.emplace_back(std::move(report));
    });
  }
  return skipped.outcome({{"kernels", std::move(kernels)}});
}

}  // namespace

Command compile_command() {
  const auto arguments = std::make_shared<Arguments>();
  Command command{
      .name = "compile",
      .help = "Compile a kernel of your own, through the gate and the cache",
      .options = {{"FILE", "", &arguments->file, "CUDA C++ source"},
                  {"--entry", "NAME", &arguments->entries, "A kernel, such as 'reduce<float>'; default: all"},
                  {"--option", "OPTION", &arguments->options, "Pass this to NVRTC, as in --option=--use_fast_math"},
                  {"--pdl", "", &arguments->pdl, "Compile it as a PDL kernel"},
                  {"-D", "K=V", &arguments->definitions, "Define a macro"},
                  {"-I", "DIR", &arguments->include_dirs, "Look for headers here"},
                  {"--require", "FEATURE", &arguments->features, "What the kernel needs of the GPU, such as wgmma"},
                  {"--shared-bytes", "N", &arguments->shared_bytes, "Its dynamic shared memory a block"},
                  {"-o,--output", "FILE", &arguments->output,
                   "Write the cubin here, or PTX if it ends in .ptx; a file for each target"},
                  {"--shared", "", &arguments->shared, "Let other users read the cache"}},
      .run = [arguments](const Console& console) { return compile(*arguments, console); }};
  arguments->declare(command.options);
  return command;
}

}  // namespace kiln::cli
