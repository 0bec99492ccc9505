#include "jit/compile.hpp"

#include <chrono>

#include "jit/hints.hpp"
#include "jit/inspect.hpp"
#include "jit/source/program.hpp"
#include "platform/file.hpp"
#include "platform/text.hpp"
#include "target/features.hpp"
#include "target/gpus.hpp"

namespace kiln::jit {
namespace {

using text::cat;

/// NVRTC names internal symbols after the first plain external function or, if all are templates, after the process.
/// With this one after the source, the same request gives the same cubin each time.
constexpr std::string_view anchor = "\n\nextern \"C\" __device__ void kiln_anchor() {}\n";

bool is_pch_option(std::string_view option) {
  option = text::trim(option);
  const std::string_view name = option.substr(0, option.find_first_not_of("-abcdefghijklmnopqrstuvwxyz"));
  return name.find("-pch") != std::string_view::npos;
}

/// One request's runs of NVRTC.
class Run {
 public:
  Run(const Request& request, const Assignment& assignment, Log& log, Workspace& workspace)
      : request_(request),
        assignment_(assignment),
        toolkit_(assignment.compiler->include_dirs),
        log_(log),
        workspace_(workspace),
        sources_(!request.builtin && request.sources->reaches_outside() ? request.sources->with_toolkit(toolkit_)
                                                                        : *request.sources),
        outside_(list_outside(*request.sources, sources_, toolkit_)) {
    if (request.cacheable() && !sources_.unknown().empty()) {
      log.once(LogLevel::warn, cat("a change of the toolkit's headers may go unnoticed for ", request.name, ": kiln ",
                                   sources_.unknown()));
    }
  }

  [[nodiscard]] const std::string& outside() const { return outside_; }
  [[nodiscard]] bool pdl() const { return request_.pdl() && target::has_pdl(assignment_.target.architecture); }

  /// What is stored under a key must come from the texts that were hashed. If a file has changed since, or while NVRTC
  /// read it, copies of those texts are compiled.
  cuda::Compilation compile() {
    if (!request_.cacheable()) return run(program_in_place(sources_, toolkit_));
    if (can_be_read_in_place(sources_)) {
      cuda::Compilation output = run(program_in_place(sources_, toolkit_));
      if (sources_.disk().is_recorded() || sources_.disk().is_as_read()) return output;
    }
    if (uses_pch(request_.options))
      return run(program_in_copies(sources_, toolkit_, workspace_.folder() / headers_hash()));
    const platform::TemporaryFolder folder;
    return run(program_in_copies(sources_, toolkit_, folder.path()));
  }

 private:
  [[nodiscard]] std::string headers_hash() const {
    cache::Hasher hasher;
    sources_.hash_headers(hasher);
    for (const Sources::Visit& visit : sources_.visits()) hasher.add(visit.number > 0 ? visit.path : "");
    return hasher.finish().hex();
  }

  void drop_pch_options(std::vector<std::string>& options) const {
    std::erase_if(options, is_pch_option);
    log_.once(LogLevel::info, cat("NVRTC ", target::version_name(assignment_.version()),
                                  " has no precompiled headers, so each compile parses them all"));
  }

  /// NVRTC uses a precompiled header whenever the options are the same, whatever has become of its files.
  void add_pch_options(std::vector<std::string>& options) const {
    const auto names_folder = [](const std::string& option) { return option.find("-pch-dir") != std::string::npos; };
    const auto is_automatic = [](const std::string& option) { return text::trim(option).ends_with("-pch"); };
    if (std::ranges::any_of(options, is_automatic) && std::ranges::none_of(options, names_folder))
      options.push_back("--pch-dir=" + platform::narrow_name(cat(workspace_.folder())).value_or("."));
    options.push_back(cat("-DKILN_HEADERS_", headers_hash()));
  }

  cuda::Compilation run(cuda::Program program) {
    constexpr int first_with_minimal = 12080, first_with_pch = 12080;
    program.source += anchor;
    program.entries = request_.entries;
    std::vector<std::string>& options = program.options;
    options.insert(options.begin(), request_.options.begin(), request_.options.end());
    options.push_back(cat("-arch=", assignment_.target.name()));
    options.emplace_back(pdl() ? "-DKILN_PDL=1" : "-DKILN_PDL=0");
    // Without textures and the device runtime, NVRTC has far less to parse.
    if (request_.builtin && assignment_.version() >= first_with_minimal) options.emplace_back("--minimal");
    if (uses_pch(request_.options))
      assignment_.version() >= first_with_pch ? add_pch_options(options) : drop_pch_options(options);

    const cuda::Nvrtc& nvrtc = assignment_.compiler->load();
    cuda::Compilation output = nvrtc.compile(program);
    if (output.succeeded || !declares_driver_api(output.log)) return output;
    log_.once(LogLevel::info, cat(request_.name, " includes <cuda.h>, so it is compiled with -default-device"));
    options.emplace_back("-default-device");
    return nvrtc.compile(program);
  }

  /// NVRTC refuses even the declaration of a host function, and <cuda.h> has hundreds beside CUtensorMap.
  static bool declares_driver_api(std::string_view log) {
    return std::ranges::any_of(text::split(log, '\n'), [](std::string_view line) {
      return line.find("cuda.h(") != std::string_view::npos && line.find("-default-device") != std::string_view::npos;
    });
  }

  const Request& request_;
  const Assignment& assignment_;
  const Toolkit& toolkit_;
  Log& log_;
  Workspace& workspace_;
  Sources sources_;
  std::string outside_;
};

bool is_about_pch_alone(std::string_view log) {
  return std::ranges::all_of(text::split(log, '\n'), [](std::string_view line) {
    return line.find("precompiled header file") != std::string_view::npos || line.starts_with("Remark:");
  });
}

}  // namespace

Code compile(const Request& request, const Assignment& assignment, Log& log, Workspace& workspace) {
  const auto start = std::chrono::steady_clock::now();
  const std::string what =
      cat(request.name, " for ", assignment.target.name(), " with NVRTC ", target::version_name(assignment.version()));
  const auto failure = [&](std::string_view why) {
    return Error(ErrorCode::compile_failed, cat("cannot compile ", what, ":", why));
  };

  Run run(request, assignment, log, workspace);
  const cuda::Compilation output = run.compile();
  if (!output.succeeded)
    throw failure(
        cat('\n', output.log, hints_for(output.log, *assignment.compiler, request.sources->inputs().include_dirs)));
  const std::string& image = assignment.target.is_ptx() ? output.ptx : output.cubin;
  if (image.empty()) throw failure(" its options ask for code that must still be linked; drop them");
  if (!output.log.empty()) {
    const bool matters = !request.builtin && !is_about_pch_alone(output.log);
    log.write(matters ? LogLevel::warn : LogLevel::debug, cat("compiling ", what, ":\n", output.log));
  }

  Inspection inspection = inspect(request, output, run.pdl());
  if (!inspection.fault.empty()) throw failure(cat(' ', inspection.fault));
  const auto took = std::chrono::duration_cast<std::chrono::milliseconds>(std::chrono::steady_clock::now() - start);
  log.write(LogLevel::info, cat("compiled ", what, " in ", took.count(), " ms"));
  return {{assignment.target, assignment.version(), std::move(inspection.kernels), run.outside()}, image, request.key};
}

}  // namespace kiln::jit
