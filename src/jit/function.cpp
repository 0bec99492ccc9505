#include "jit/function.hpp"

#include <algorithm>
#include <array>

#include "jit/cubin.hpp"
#include "jit/module.hpp"
#include "platform/text.hpp"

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
  cuda::ContextId identity;
  CUfunction function;
  const Loaded* older;
};

Function::~Function() {
  for (std::unique_ptr<const Loaded> loaded(newest_.load()); loaded;) loaded.reset(loaded->older);
}

CUfunction Function::handle() const {
  const cuda::ContextScope scope(module_.gpu());
  return handle_in(scope);
}

Resources Function::resources() const {
  const Code& code = module_.code();
  const auto all = resources_in(code.image, code.info.target.architecture);
  if (const auto known = all.find(info_.symbol); known != all.end()) return known->second;
  const cuda::ContextScope scope(module_.gpu());  // PTX is assembled by the driver
  const cuda::Driver& driver = module_.gpu().driver();
  Resources resources;
  driver.function_attribute(&resources.registers, CU_FUNC_ATTRIBUTE_NUM_REGS, handle_in(scope));
  driver.function_attribute(&resources.static_shared_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, handle_in(scope));
  driver.function_attribute(&resources.local_bytes, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, handle_in(scope));
  return resources;
}

int Function::occupancy(int threads, int shared_bytes) const {
  if (threads < 1) throw Error(ErrorCode::invalid_argument, cat("a block cannot have ", threads, " threads"));
  const cuda::ContextScope scope(module_.gpu());
  int blocks = 0;
  module_.gpu().driver().occupancy(&blocks, handle_in(scope), threads,
                                   shared_bytes < 0 ? module_.shared_bytes_ : shared_bytes);
  return blocks;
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
  const cuda::Driver& driver = module_.gpu().driver();
  const cuda::RelaxedCapture relaxed(driver);
  CUfunction function = nullptr;
  driver.module_function(&function, module_.handle_in(scope), info_.symbol.c_str());
  configure(function);
  newest_.store(new Loaded{scope.id(), function, newest_.load()}, std::memory_order_release);
  return function;
}

void Function::configure(CUfunction function) const {
  constexpr int without_opt_in = 48 << 10;
  const cuda::Driver& driver = module_.gpu().driver();
  const int dynamic_bytes = module_.shared_bytes_;
  int static_bytes = 0;
  driver.function_attribute(&static_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function);
  if (static_bytes + dynamic_bytes > module_.smpbo_)
    throw too_much_shared_memory(name_, static_bytes, dynamic_bytes, module_.smpbo_);
  if (static_bytes + dynamic_bytes > without_opt_in) {
    driver.function_set_attribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, dynamic_bytes);
  }
  // Under PDL two launches share an SM, and the second cannot start if the carve-out would have to change.
  if (info_.pdl && dynamic_bytes > 0) {
    driver.function_set_attribute(function, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
                                  CU_SHAREDMEM_CARVEOUT_MAX_SHARED);
  }
}

void Function::refuse(const Launch& config, bool is_clustered, std::span<const std::size_t> sizes) const {
  std::string reason =
      cat("it takes ", describe_arguments(info_.parameter_bytes), ", but was given ", describe_arguments(sizes));
  if (config.shared_bytes > module_.shared_bytes_) {
    reason = cat("the launch asks for ", config.shared_bytes, " shared bytes, but its candidate declared ",
                 module_.shared_bytes_);
  } else if (is_clustered && !module_.has_clusters_) {
    reason = cat(module_.code().info.target.name(), " has no clusters; let the candidate need Feature::cluster");
  }
  throw Error(ErrorCode::invalid_argument, cat("cannot launch ", name_, ": ", reason));
}

void Function::launch(const Launch& config, const Grouping& grouping, std::span<const void* const> values,
                      std::span<const std::size_t> sizes) const {
  const cuda::Gpu& gpu = module_.gpu();
  const auto is_several = [](const Dim3& size) { return size.x > 1 || size.y > 1 || size.z > 1; };
  const Dim3 cluster = is_several(grouping.cluster) ? grouping.cluster : config.cluster;
  const bool is_clustered = is_several(cluster);
  if (values.size() != sizes.size()) refuse(config, is_clustered, sizes.first(std::min(values.size(), sizes.size())));
  if (!std::ranges::equal(sizes, info_.parameter_bytes) || config.shared_bytes > module_.shared_bytes_ ||
      (is_clustered && !module_.has_clusters_)) {
    refuse(config, is_clustered, sizes);
  }

  std::array<CUlaunchAttribute, 2> attributes{};
  unsigned count = 0;
  // A cooperative launch needs the whole GPU at its start, so it cannot overlap its predecessor.
  if (info_.pdl && !grouping.cooperative) {
    attributes[count].id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    attributes[count++].value.programmaticStreamSerializationAllowed = 1;
  }
  if (is_clustered) {
    attributes[count].id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
    attributes[count++].value.clusterDim = {cluster.x, cluster.y, cluster.z};
  }
  if (is_clustered && grouping.cooperative) {
    attributes[count].id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE;
    attributes[count++].value.cooperative = 1;
  }

  const cuda::Driver& driver = gpu.driver();
  const cuda::ContextScope scope(gpu);
  CUfunction function = handle_in(scope);
  const Dim3& grid = config.grid;
  const Dim3& block = config.block;
  const auto shared = static_cast<unsigned>(config.shared_bytes < 0 ? module_.shared_bytes_ : config.shared_bytes);
  auto** arguments = const_cast<void**>(values.data());
  const CUlaunchConfig extended{grid.x,  grid.y, grid.z,        block.x,           block.y,
                                block.z, shared, config.stream, attributes.data(), count};
  CUresult result = CUDA_SUCCESS;
  if (count > 0) {  // drivers before CUDA 11.8 have only the other two calls
    result = driver.launch_with_attributes.unchecked(&extended, function, arguments, nullptr);
  } else if (grouping.cooperative) {
    result = driver.launch_cooperative.unchecked(function, grid.x, grid.y, grid.z, block.x, block.y, block.z, shared,
                                                 config.stream, arguments);
  } else {
    result = driver.launch.unchecked(function, grid.x, grid.y, grid.z, block.x, block.y, block.z, shared, config.stream,
                                     arguments, nullptr);
  }
  if (result == CUDA_SUCCESS) return;
  const bool is_too_large = result == CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE;
  driver.fail(result,
              cat("launching ", name_, " with grid ", to_text(grid), ", block ", to_text(block), " and ", shared,
                  " shared bytes", is_too_large ? " (the most blocks are occupancy() times the multiprocessors)" : ""),
              ErrorCode::launch_failed);
}

}  // namespace kiln::jit
