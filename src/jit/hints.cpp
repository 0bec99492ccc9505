#include "jit/hints.hpp"

#include "platform/file.hpp"
#include "platform/text.hpp"

namespace kiln::jit {
namespace {

using text::cat;

constexpr std::string_view host_headers =
    "any condition_variable deque exception filesystem fstream future iomanip iosfwd iostream list map mutex "
    "ostream pthread.h queue random set sstream stdexcept string string_view thread typeinfo unistd.h unordered_map "
    "unordered_set vector";

/// What stands between `opening` and the next `closing`.
std::string_view between(std::string_view log, std::string_view opening, char closing) {
  const std::size_t start = log.find(opening);
  if (start == std::string_view::npos) return {};
  log.remove_prefix(start + opening.size());
  return log.substr(0, log.find(closing));
}

std::string hint_for_missing(std::string_view file, const Compiler& compiler) {
  if (std::ranges::count(text::split(host_headers, ' '), file) > 0) {
    return cat("\n<", file,
               "> is for the host alone. Put it, and the code that uses it, under #ifndef __CUDACC_RTC__.");
  }
  const std::string_view why = file.starts_with("cuda/std/") ? "Most C++ headers come from CCCL's libcu++. " : "";
  if (!compiler.include_dirs.empty()) {
    return cat('\n', why, "The CUDA Toolkit's headers, and CCCL's if it is installed, were looked for in ",
               compiler.include_dirs.front(), ".");
  }
  return cat('\n', why, "The CUDA Toolkit's headers are not installed with ", compiler.file(),
             ". If that file is one of them, install that version's toolkit, or NVIDIA's Python packages of its "
             "runtime and CCCL, or point KILN_NVRTC at a toolkit.");
}

}  // namespace

std::string hint_for_unresolved(std::string_view symbol) {
  if (symbol == "_Z5powiffi" || symbol == "_Z4powidi")
    return "\nNVRTC 11 declares pow with an int exponent, and does not define it. Convert the exponent to a float.";
  return cat("\nkiln links no relocatable code, so ", symbol,
             " must be defined in this source or in a file that it includes. A launch from the GPU is not supported.");
}

std::string hints_for(std::string_view log, const Compiler& compiler, std::span<const std::string> include_dirs) {
  const auto says = [&](std::string_view words) { return log.find(words) != std::string_view::npos; };
  std::string hints;
  if (says(" open source file \"")) {
    for (const std::string& folder : include_dirs) {
      if (!platform::status_of(platform::path_of(folder)))
        hints += cat("\nThere is no include folder ", folder, "; name each folder by itself.");
    }
    hints += hint_for_missing(between(log, " open source file \"", '"'), compiler);
  }
  if (says("cuda::std::") && (says("more than one instance of") || says("is ambiguous")))
    hints += "\nAfter `using namespace std`, libcu++ and NVRTC may both have a name. Write std:: before it.";
  if (says("Unresolved extern"))
    hints += hint_for_unresolved(between(log.substr(log.find("Unresolved extern")), "'", '\''));
  if (says("requires separate compilation") || says("device-side kernel launch"))
    hints += hint_for_unresolved("all that it needs");
  if (says("are not allowed in JIT mode") || says("is not allowed in JIT mode")) {
    hints +=
        "\nNVRTC compiles no host code. Put that under #ifndef __CUDACC_RTC__; mark what the GPU runs as __device__, "
        "or give the option -default-device.";
  }
  return hints;
}

}  // namespace kiln::jit
