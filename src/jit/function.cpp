#include "jit/function.hpp"

#include <algorithm>
#include <array>

#include "platform/text.hpp"
#include "target/features.hpp"

namespace kiln::jit {
namespace {

using text::cat;

std::string to_text(const Dim3& size) { return cat(size.x, 'x', size.y, 'x', size.z); }

std::string describe_arguments(std::span<const std::size_t> sizes) {
  if (sizes.empty()) return "no arguments";
  return cat(sizes.size(), sizes.size() == 1 ? " argument of " : " arguments of ", text::join(sizes, ", "), " bytes");
}

}  // namespace

struct Function::Loaded {
  CUcontext context;
  cuda::ContextId identity;
  CUmodule module;
  CUfunction function;
  const Loaded* older;
};

Function::Function(const Request& request, CodePtr code, cuda::GpuPtr gpu, int smpbo)
    : name_(request.name),
      code_(std::move(code)),
      gpu_(std::move(gpu)),
      shared_bytes_(request.shared_bytes),
      smpbo_(smpbo),
      has_clusters_(target::assembles(Feature::cluster, code_->info.target, code_->info.compiler)) {
  if (gpu_ && !code_->info.symbol.empty()) (void)handle();
}

Function::~Function() {
  for (std::unique_ptr<const Loaded> loaded(newest_.load()); loaded; loaded.reset(loaded->older)) {
    const cuda::Driver& driver = gpu_->driver();
    CUcontext context = nullptr;
    driver.context_current.unchecked(&context);
    // A caller's context that is not current may be gone. It frees its modules itself.
    if (context != loaded->context && !gpu_->is_primary(loaded->context)) continue;
    if (driver.context_push.unchecked(loaded->context) != CUDA_SUCCESS) continue;
    const cuda::RelaxedCapture relaxed(driver);
    cuda::ContextId identity = 0;
    if (gpu_->identify(loaded->context, identity) == CUDA_SUCCESS && identity == loaded->identity)
      driver.module_unload.unchecked(loaded->module);
    driver.context_pop.unchecked(&context);
  }
}

void Function::require_launchable() const {
  if (!gpu_) {
    throw Error(ErrorCode::no_device, cat("cannot launch ", name_, ": it was compiled for the profile of ",
                                          code_->info.target.name(), "; get it from Runtime::device() instead"));
  }
  if (code_->info.symbol.empty()) {
    throw Error(ErrorCode::invalid_argument,
                cat("cannot launch ", name_, ": its source does not have exactly one kernel; name the `entry`"));
  }
}

CUfunction Function::handle() const {
  require_launchable();
  const cuda::ContextScope scope(*gpu_);
  return handle_in(scope);
}

CUfunction Function::handle_in(const cuda::ContextScope& scope) const {
  const auto find = [&]() -> CUfunction {
    for (const Loaded* loaded = newest_.load(std::memory_order_acquire); loaded != nullptr; loaded = loaded->older) {
      if (loaded->identity == scope.id()) return loaded->function;
    }
    return nullptr;
  };
  if (CUfunction function = find()) return function;
  const std::scoped_lock lock(mutex_);
  CUfunction function = find();
  return function != nullptr ? function : load(scope);
}

CUfunction Function::load(const cuda::ContextScope& scope) const {
  const cuda::Driver& driver = gpu_->driver();
  const cuda::RelaxedCapture relaxed(driver);
  CUmodule module = nullptr;
  if (const CUresult result = driver.module_load.unchecked(&module, code_->image.c_str()); result != CUDA_SUCCESS) {
    driver.fail(result, cat("loading ", name_, " (", code_->info.target.name(), ") on GPU ", gpu_->device()));
  }
  try {
    CUfunction function = nullptr;
    driver.module_function(&function, module, code_->info.symbol.c_str());
    configure(function);
    newest_.store(new Loaded{scope.context(), scope.id(), module, function, newest_.load()}, std::memory_order_release);
    return function;
  } catch (...) {
    driver.module_unload.unchecked(module);
    throw;
  }
}

void Function::configure(CUfunction function) const {
  constexpr int without_opt_in = 48 << 10;
  const cuda::Driver& driver = gpu_->driver();
  int static_bytes = 0;
  driver.function_attribute(&static_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function);
  if (static_bytes + shared_bytes_ > smpbo_) {
    throw Error(ErrorCode::refused, cat(name_, " has ", static_bytes, " bytes of static and ", shared_bytes_,
                                        " of dynamic shared memory, and the limit (smpbo) is ", smpbo_,
                                        "; make it all dynamic and declare it, so that the gate sees it"));
  }
  if (static_bytes + shared_bytes_ > without_opt_in) {
    driver.function_set_attribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, shared_bytes_);
  }
  // Under PDL two launches share an SM, and the second cannot start if the carve-out would have to change.
  if (code_->info.pdl && shared_bytes_ > 0) {
    driver.function_set_attribute(function, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
                                  CU_SHAREDMEM_CARVEOUT_MAX_SHARED);
  }
}

void Function::refuse(const Launch& config, std::span<const std::size_t> sizes) const {
  std::string reason =
      cat("it takes ", describe_arguments(code_->info.parameter_bytes), ", but was given ", describe_arguments(sizes));
  if (config.shared_bytes > shared_bytes_) {
    reason =
        cat("the launch asks for ", config.shared_bytes, " shared bytes, but its candidate declared ", shared_bytes_);
  } else if (config.cluster > 1 && !has_clusters_) {
    reason = cat(code_->info.target.name(), " has no clusters; let the candidate need Feature::cluster");
  }
  throw Error(ErrorCode::invalid_argument, cat("cannot launch ", name_, ": ", reason));
}

void Function::launch(const Launch& config, std::span<const void* const> values,
                      std::span<const std::size_t> sizes) const {
  require_launchable();
  if (values.size() != sizes.size()) refuse(config, sizes.first(std::min(values.size(), sizes.size())));
  if (!std::ranges::equal(sizes, code_->info.parameter_bytes) || config.shared_bytes > shared_bytes_ ||
      (config.cluster > 1 && !has_clusters_)) {
    refuse(config, sizes);
  }

  std::array<CUlaunchAttribute, 2> attributes{};
  unsigned count = 0;
  if (code_->info.pdl) {
    attributes[count].id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    attributes[count++].value.programmaticStreamSerializationAllowed = 1;
  }
  if (config.cluster > 1) {
    attributes[count].id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
    attributes[count++].value.clusterDim = {config.cluster, 1, 1};
  }

  const cuda::Driver& driver = gpu_->driver();
  const cuda::ContextScope scope(*gpu_);
  CUfunction function = handle_in(scope);
  const Dim3& grid = config.grid;
  const Dim3& block = config.block;
  const auto shared = static_cast<unsigned>(config.shared_bytes < 0 ? shared_bytes_ : config.shared_bytes);
  auto** arguments = const_cast<void**>(values.data());
  const CUlaunchConfig extended{grid.x,  grid.y, grid.z,        block.x,           block.y,
                                block.z, shared, config.stream, attributes.data(), count};
  // Drivers before CUDA 11.8 have only the plain call.
  const CUresult result = count == 0 ? driver.launch.unchecked(function, grid.x, grid.y, grid.z, block.x, block.y,
                                                               block.z, shared, config.stream, arguments, nullptr)
                                     : driver.launch_with_attributes.unchecked(&extended, function, arguments, nullptr);
  if (result != CUDA_SUCCESS) {
    driver.fail(result,
                cat("launching ", name_, " with grid ", to_text(grid), ", block ", to_text(block), " and ", shared,
                    " shared bytes"),
                ErrorCode::launch_failed);
  }
}

}  // namespace kiln::jit
