#include "cuda/nvrtc.hpp"

#include <nvrtc.h>

#include <algorithm>
#include <memory>

#include "cuda/names.hpp"
#include "cuda/search.hpp"
#include "kiln/error.hpp"
#include "platform/guest.hpp"
#include "platform/text.hpp"

#define KILN_NVRTC(function, ...) call<decltype(function)>(#function, __VA_ARGS__)

namespace kiln::cuda {
namespace {

using text::cat;

/// NVRTC 12.8 and 12.9 warn of every GPU before Turing, and no option stops them.
std::string_view without_deprecation(std::string_view log) {
  if (log.starts_with("nvrtc: warning: Architectures prior to"))
    log.remove_prefix(std::min(log.find('\n'), log.size()));
  return text::trim(log);
}

}  // namespace

template <class Signature, class... Arguments>
auto Nvrtc::call(const char* symbol, Arguments... arguments) const {
  const auto function = library_.function<Signature>(symbol);
  if (function == nullptr) {
    throw Error(ErrorCode::no_compiler, cat(file_, " lacks ", symbol, ", so it is not NVRTC 11.6 or later"));
  }
  return function(arguments...);
}

Nvrtc::Nvrtc(const std::filesystem::path& file) : file_(file), library_(file) {
  if (!library_) throw Error(ErrorCode::no_compiler, library_.error());
  int major = 0;
  int minor = 0;
  if (KILN_NVRTC(nvrtcVersion, &major, &minor) != NVRTC_SUCCESS) {
    throw Error(ErrorCode::no_compiler, cat(file, " is a stub or is broken: it does not tell its version"));
  }
  version_ = 1000 * major + 10 * minor;
  if (version_ < oldest_version) {
    throw Error(ErrorCode::no_compiler, cat(file, " is NVRTC ", major, ".", minor, ", and kiln needs 11.6 or later"));
  }
  // NVRTC would take over SIGINT and SIGTERM while it compiles, and give them back without their flags.
  platform::keep_from_process_state(library_, "nvrtcVersion");
  // The loader's path may still have the builtins. Only a compile tells, and it throws if they are missing.
  if (!load_siblings(file, file_prefix("nvrtc-builtins", major, minor))) (void)compile({});
}

std::vector<int> Nvrtc::architectures() const {
  int count = 0;
  KILN_NVRTC(nvrtcGetNumSupportedArchs, &count);
  std::vector<int> list(count);
  KILN_NVRTC(nvrtcGetSupportedArchs, list.data());
  return list;
}

Compilation Nvrtc::compile(const Program& program) const {
  Compilation output;
  platform::run_apart([&] { output = compile_here(program); });
  return output;
}

Compilation Nvrtc::compile_here(const Program& program) const {
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const auto& [name, text] : program.headers) {
    names.push_back(name.c_str());
    texts.push_back(text.c_str());
  }
  std::vector<const char*> options;
  if (!platform::is_windows) options.push_back("--modify-stack-limit=false");
  if (version_ >= 12090) options.push_back("--no-cache");  // else it starts the driver and keeps a cache of its own
  for (const std::string& option : program.options) options.push_back(option.c_str());

  nvrtcProgram handle = nullptr;
  nvrtcResult result = KILN_NVRTC(nvrtcCreateProgram, &handle, program.source.c_str(), program.name.c_str(),
                                  static_cast<int>(names.size()), texts.data(), names.data());
  const auto destroy = [this](nvrtcProgram owned) { KILN_NVRTC(nvrtcDestroyProgram, &owned); };
  const std::unique_ptr<_nvrtcProgram, decltype(destroy)> owner(handle, destroy);
  for (const std::string& entry : program.entries) {
    if (result == NVRTC_SUCCESS) result = KILN_NVRTC(nvrtcAddNameExpression, handle, entry.c_str());
  }
  if (result == NVRTC_SUCCESS) {
    result = KILN_NVRTC(nvrtcCompileProgram, handle, static_cast<int>(options.size()), options.data());
  }
  if (result == NVRTC_ERROR_BUILTIN_OPERATION_FAILURE) {
    throw Error(ErrorCode::no_compiler,
                cat(file_, " cannot load ", file_prefix("nvrtc-builtins", version_ / 1000, version_ % 1000 / 10),
                    platform::is_windows ? ".dll" : "", "; put that file beside it"));
  }

  const auto fetch = [&](const char* size_symbol, const char* symbol) {
    std::size_t size = 0;
    call<decltype(nvrtcGetPTXSize)>(size_symbol, handle, &size);
    std::string bytes(size, '\0');
    if (size > 0) call<decltype(nvrtcGetPTX)>(symbol, handle, bytes.data());
    return bytes;
  };
  const auto fetch_text = [&](const char* size_symbol, const char* symbol) {
    const std::string bytes = fetch(size_symbol, symbol);
    return bytes.substr(0, bytes.find('\0'));
  };
  Compilation output{.succeeded = result == NVRTC_SUCCESS};
  output.log = without_deprecation(fetch_text("nvrtcGetProgramLogSize", "nvrtcGetProgramLog"));
  if (!output.succeeded) {
    if (output.log.empty()) output.log = KILN_NVRTC(nvrtcGetErrorString, result);
    return output;
  }
  output.ptx = fetch_text("nvrtcGetPTXSize", "nvrtcGetPTX");
  output.cubin = fetch("nvrtcGetCUBINSize", "nvrtcGetCUBIN");
  for (const std::string& entry : program.entries) {
    const char* symbol = nullptr;
    KILN_NVRTC(nvrtcGetLoweredName, handle, entry.c_str(), &symbol);
    output.symbols.emplace_back(symbol != nullptr ? symbol : "");
  }
  return output;
}

}  // namespace kiln::cuda
