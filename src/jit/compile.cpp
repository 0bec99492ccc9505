#include "jit/compile.hpp"

#include <chrono>

#include "jit/pdl_check.hpp"
#include "platform/text.hpp"
#include "target/features.hpp"
#include "target/gpus.hpp"

namespace kiln::jit {
namespace {

using text::cat;

/// NVRTC names internal symbols after the first plain external function or, if all are templates, after the process.
/// With this one first, the same request gives the same cubin everywhere.
constexpr std::string_view anchor = "extern \"C\" __device__ void kiln_anchor() {}\n";

/// The text, preceded by a line that makes the compiler's messages name the user's file.
std::string with_name(const SourceFile& file) {
  std::string name;
  for (const char c : file.shown) {
    if (c == '"' || c == '\\') name += '\\';
    name += c == '\n' || c == '\r' ? ' ' : c;
  }
  return cat("#line 1 \"", name, "\"\n", file.text, '\n');
}

cuda::Program program_of(const Request& request, const CodeInfo& info, const Compiler& compiler) {
  const Sources& sources = request.sources;
  cuda::Program program{
      .source = cat(anchor, with_name(sources.main)), .options = request.options, .entry = request.entry};
  for (const SourceFile& header : sources.headers) program.headers[header.alias] = with_name(header);
  for (const EmbeddedFile* file : sources.embedded) program.headers[std::string(file->name)] = file->text;

  program.options.push_back(cat("-arch=", info.target.name()));
  program.options.emplace_back(info.pdl ? "-DKILN_PDL=1" : "-DKILN_PDL=0");
  // Without textures and the device runtime, NVRTC has far less to parse.
  if (request.builtin && info.compiler >= 12080) program.options.emplace_back("--minimal");
  for (const auto& folder : sources.include_dirs) program.options.push_back(cat("--include-path=", folder));
  if (sources.uses_toolkit && !request.builtin) {
    for (const auto& folder : compiler.include_dirs) program.options.push_back(cat("--include-path=", folder));
  }
  return program;
}

/// NVRTC says only that it cannot open a file, and it may well be one of the toolkit's.
std::string hint_for(std::string_view log, const Compiler& compiler) {
  if (log.find(" open source file") == std::string_view::npos) return {};
  if (!compiler.include_dirs.empty()) {
    return cat("\nThe CUDA Toolkit's headers, and CCCL's if it is installed, were looked for in ",
               compiler.include_dirs.front(), ".");
  }
  return cat("\nThe CUDA Toolkit's headers are not installed with ", compiler.file(),
             ". If that file is one of them, install that version's toolkit, or NVIDIA's Python packages of its "
             "runtime and CCCL, or point KILN_NVRTC at a toolkit.");
}

/// The kernel that was named, else all.
std::vector<std::string_view> kernels_of(const ptx::Module& module, const std::string& symbol) {
  std::vector<std::string_view> kernels;
  for (const auto& [name, function] : module) {
    if (function.is_kernel && (symbol.empty() || symbol == name)) kernels.push_back(name);
  }
  return kernels;
}

}  // namespace

Code compile(const Request& request, const Assignment& assignment, Log& log) {
  const auto start = std::chrono::steady_clock::now();
  const cuda::Nvrtc& nvrtc = assignment.compiler->load();
  CodeInfo info{.target = assignment.target,
                .compiler = nvrtc.version(),
                .pdl = request.pdl && target::has_pdl(assignment.target.architecture)};
  const std::string what =
      cat(request.name, " for ", info.target.name(), " with NVRTC ", target::version_name(info.compiler));
  const auto failure = [&](std::string_view why) {
    return Error(ErrorCode::compile_failed, cat("cannot compile ", what, ":", why));
  };

  const cuda::Compilation output = nvrtc.compile(program_of(request, info, *assignment.compiler));
  if (!output.succeeded) throw failure(cat('\n', output.log, hint_for(output.log, *assignment.compiler)));
  const std::string& image = info.target.kind == target::Target::Kind::ptx ? output.ptx : output.cubin;
  if (image.empty()) throw failure(" its options ask for code that must still be linked; drop them");
  if (!output.log.empty())
    log.write(request.builtin ? LogLevel::debug : LogLevel::warn, cat("compiling ", what, ":\n", output.log));

  const ptx::Module module = ptx::parse(output.ptx);
  const auto kernels = kernels_of(module, output.symbol);
  if (!request.entry.empty() && kernels.size() != 1)
    throw failure(cat(" ", request.entry, " is not a __global__ function"));
  if (kernels.empty()) throw failure(" it has no __global__ function; name a template's instance as the entry");
  for (const std::string_view kernel : kernels) {
    const std::string fault = info.pdl           ? check_enrolled(module, kernel)
                              : request.enrolled ? ""
                                                 : check_not_enrolled(module, kernel);
    if (!fault.empty()) throw failure(cat(' ', fault));
  }
  if (kernels.size() == 1) {
    info.symbol = kernels.front();
    info.parameter_bytes = module.at(kernels.front()).parameter_bytes;
  }

  const auto took = std::chrono::duration_cast<std::chrono::milliseconds>(std::chrono::steady_clock::now() - start);
  log.write(LogLevel::info, cat("compiled ", what, " in ", took.count(), " ms"));
  return {std::move(info), image};
}

}  // namespace kiln::jit
