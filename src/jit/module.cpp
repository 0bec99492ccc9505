#include "jit/module.hpp"

#include "jit/cubin.hpp"
#include "platform/text.hpp"
#include "target/features.hpp"

namespace kiln::jit {
namespace {

using text::cat;

std::string names_of(const CodeInfo& info) {
  std::vector<std::string> names;
  names.reserve(info.kernels.size());
  for (const KernelInfo& kernel : info.kernels) names.push_back(kernel.name());
  return names.empty() ? "none that an earlier kiln listed, so clear the cache" : text::join(names, "; ");
}

}  // namespace

Error too_much_shared_memory(std::string_view name, int static_bytes, int dynamic_bytes, int smpbo) {
  return {ErrorCode::refused, cat(name, " has ", static_bytes, " bytes of static and ", dynamic_bytes,
                                  " of dynamic shared memory, and the limit (smpbo) is ", smpbo,
                                  "; make it all dynamic and declare it, so that the gate sees it")};
}

void require_shared_memory(const Request& request, const Code& code, int smpbo) {
  if (request.builtin) return;
  const KernelInfo* only = request.entries.size() == 1 ? code.info.find(request.entries.front()) : nullptr;
  for (const auto& [symbol, resources] : resources_in(code.image, code.info.target.architecture)) {
    if ((only == nullptr || only->symbol == symbol) && resources.static_shared_bytes + request.shared_bytes > smpbo)
      throw too_much_shared_memory(request.name, resources.static_shared_bytes, request.shared_bytes, smpbo);
  }
}

Module::Module(const Request& request, CodePtr code, cuda::GpuPtr gpu, int smpbo)
    : name_(request.name),
      entry_(text::join(request.entries, ";")),
      code_(std::move(code)),
      gpu_(std::move(gpu)),
      shared_bytes_(request.shared_bytes),
      smpbo_(smpbo),
      has_clusters_(target::assembles(Feature::cluster, code_->info.target, code_->info.compiler)) {
  require_shared_memory(request, *code_, smpbo);
  const std::vector<KernelInfo>& kernels = code_->info.kernels;
  for (const KernelInfo& kernel : kernels)
    functions_.emplace_back(*this, kernel, kernels.size() == 1 ? name_ : kernel.name());
}

Module::~Module() {
  for (const Loaded& loaded : loaded_) {
    const cuda::Driver& driver = gpu_->driver();
    CUcontext context = nullptr;
    driver.context_current.unchecked(&context);
    // A caller's context that is not current may be gone. It frees its modules itself.
    if (context != loaded.context && !gpu_->is_primary(loaded.context)) continue;
    if (driver.context_push.unchecked(loaded.context) != CUDA_SUCCESS) continue;
    const cuda::RelaxedCapture relaxed(driver);
    cuda::ContextId identity = 0;
    if (gpu_->identify(loaded.context, identity) == CUDA_SUCCESS && identity == loaded.identity)
      driver.module_unload.unchecked(loaded.module);
    driver.context_pop.unchecked(&context);
  }
}

const Function* Module::first(const Request& request) const {
  if (functions_.size() == 1) return &functions_.front();
  return request.entries.empty() ? nullptr : &function(request.entries.front());
}

const Function& Module::function(std::string_view name) const {
  const CodeInfo& info = code_->info;
  if (const KernelInfo* kernel = info.find(name)) return functions_[kernel - info.kernels.data()];
  if (functions_.size() == 1 && respelled(name) == respelled(entry_)) return functions_.front();
  throw Error(ErrorCode::invalid_argument,
              cat(name_, " has no one kernel '", name, "'; name it in the `entry`. It has ", names_of(info)));
}

void Module::refuse_without_entry() const {
  throw Error(ErrorCode::invalid_argument,
              cat("cannot use ", name_,
                  ": its source does not have exactly one kernel; name the `entry`, or take a sibling()"));
}

Global Module::global(std::string_view name) const {
  const cuda::ContextScope scope(gpu());
  const cuda::RelaxedCapture relaxed(gpu_->driver());
  CUdeviceptr address = 0;
  std::size_t bytes = 0;
  const CUresult result =
      gpu_->driver().module_global.unchecked(&address, &bytes, handle_in(scope), symbol_of_variable(name).c_str());
  if (result == CUDA_ERROR_NOT_FOUND) {
    throw Error(ErrorCode::invalid_argument,
                cat(name_, " has no variable '", name, "'; declare it __device__ or __constant__, and not static"));
  }
  if (result != CUDA_SUCCESS) gpu_->driver().fail(result, cat("finding ", name, " in ", name_));
  return {reinterpret_cast<void*>(address), bytes};
}

const cuda::Gpu& Module::gpu() const {
  if (gpu_) return *gpu_;
  throw Error(ErrorCode::no_device, cat("cannot load or launch ", name_, ": it was compiled for the profile of ",
                                        code_->info.target.name(), "; get it from Runtime::device() instead"));
}

CUmodule Module::handle_in(const cuda::ContextScope& scope) const {
  const std::scoped_lock lock(mutex_);
  if (const auto known = std::ranges::find(loaded_, scope.id(), &Loaded::identity); known != loaded_.end())
    return known->module;
  const cuda::Driver& driver = gpu_->driver();
  loaded_.reserve(loaded_.size() + 1);
  CUmodule module = nullptr;
  if (const CUresult result = driver.module_load.unchecked(&module, code_->image.c_str()); result != CUDA_SUCCESS)
    driver.fail(result, cat("loading ", name_, " (", code_->info.target.name(), ") on GPU ", gpu_->device()));
  return loaded_.emplace_back(Loaded{scope.context(), scope.id(), module}).module;
}

}  // namespace kiln::jit
