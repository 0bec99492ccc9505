// The C interface to users' kernels.
#include <algorithm>
#include <mutex>

#include "api/c_bridge.hpp"
#include "jit/module.hpp"

using namespace kiln::c;

struct kiln_kernel {
  explicit kiln_kernel(kiln::Kernel built) : kernel(std::move(built)) {
    for (const auto& [name, reason] : kernel.plan().rejected) rejected.push_back({name.c_str(), reason.c_str()});
  }

  kiln::Kernel kernel;
  std::vector<kiln_named_text> rejected;
  mutable std::once_flag demangled;
  mutable std::optional<std::string> parameter_types;
};

namespace {

kiln::Dim3 size_of(std::span<const std::uint32_t, 3> size) {
  return {size[0], std::max(size[1], 1U), std::max(size[2], 1U)};
}

const kiln::Kernel& kernel_of(const kiln_kernel* handle) { return given(handle, "kernel").kernel; }

/// Ends the timing with what the callback returned.
void require_launched(kiln_status status) {
  if (status == KILN_OK) return;
  const bool is_kilns = status >= KILN_INVALID_ARGUMENT && status <= KILN_BAD_FILE;
  throw kiln::Error(
      is_kilns ? static_cast<kiln::ErrorCode>(status - KILN_INVALID_ARGUMENT) : kiln::ErrorCode::launch_failed,
      std::string("the callback could not launch a candidate: ") + kiln_last_error());
}

}  // namespace

kiln_status kiln_kernel_create(const kiln_device* device, const kiln_candidate* candidates, size_t count,
                               kiln_kernel** kernel) {
  return create(kernel, [&] { return new kiln_kernel(device_of(device).kernel(candidates_of({candidates, count}))); });
}

kiln_status kiln_kernel_create_ptx(const kiln_device* device, const kiln_candidate* candidate, kiln_kernel** kernel) {
  return create(kernel, [&] { return new kiln_kernel(device_of(device).ptx(candidates_of({candidate, 1}).front())); });
}

kiln_status kiln_kernel_create_fastest(const kiln_device* device, const kiln_candidate* candidates, size_t count,
                                       const char* problem, kiln_stream stream,
                                       kiln_status (*launch)(void* context, const kiln_kernel* kernel), void* context,
                                       kiln_kernel** kernel) {
  return create(kernel, [&] {
    if (launch == nullptr) refuse_null("launch");
    const auto lend = [&](const kiln::Kernel& candidate) {
      const kiln_kernel lent(candidate);
      require_launched(launch(context, &lent));
    };
    return new kiln_kernel(
        device_of(device).fastest(candidates_of({candidates, count}), &given(problem, "problem"), stream, lend));
  });
}

kiln_status kiln_kernel_sibling(const kiln_kernel* kernel, const char* name, kiln_kernel** sibling) {
  return create(sibling, [&] { return new kiln_kernel(kernel_of(kernel).sibling(&given(name, "name"))); });
}

void kiln_kernel_destroy(kiln_kernel* kernel) { delete kernel; }

kiln_status kiln_kernel_describe(const kiln_kernel* kernel, kiln_kernel_info* info) {
  return guarded([&] {
    const kiln::Kernel& built = kernel_of(kernel);
    given(info, "info") = {.index = built.plan().index,
                           .name = built.plan().name.c_str(),
                           .rejected = kernel->rejected.data(),
                           .target = built.plan().target.c_str(),
                           .compiler = built.compiler().c_str(),
                           .key = built.key().c_str(),
                           .from_cache = built.from_cache(),
                           .code = built.code().data(),
                           .code_bytes = built.code().size()};
  });
}

kiln_status kiln_kernel_global(const kiln_kernel* kernel, const char* name, void** address, size_t* bytes) {
  return guarded([&] {
    const kiln::Global global = kernel_of(kernel).global(&given(name, "name"));
    given(address, "address") = global.address;
    if (bytes != nullptr) *bytes = global.bytes;
  });
}

kiln_status kiln_kernel_parameters(const kiln_kernel* kernel, const char** types) {
  return guarded([&] {
    const kiln::jit::KernelInfo& info = kiln::Kernel::State::of(kernel_of(kernel)).named().info();
    std::call_once(kernel->demangled, [&] { kernel->parameter_types = info.parameter_types(); });
    given(types, "types") = kernel->parameter_types ? kernel->parameter_types->c_str() : nullptr;
  });
}

kiln_status kiln_kernel_function(const kiln_kernel* kernel, CUfunc_st** function) {
  return guarded([&] { given(function, "function") = kernel_of(kernel).function(); });
}

kiln_status kiln_kernel_resources(const kiln_kernel* kernel, kiln_resources* resources) {
  return guarded([&] {
    const auto [registers, static_shared_bytes, local_bytes] = kernel_of(kernel).resources();
    given(resources, "resources") = {registers, static_shared_bytes, local_bytes};
  });
}

kiln_status kiln_kernel_occupancy(const kiln_kernel* kernel, int32_t threads, int32_t shared_bytes, int32_t* blocks) {
  return guarded([&] { given(blocks, "blocks") = kernel_of(kernel).occupancy(threads, shared_bytes); });
}

kiln_status kiln_kernel_launch_grouped(const kiln_kernel* kernel, const kiln_launch* launch,
                                       const kiln_grouping* grouping, const void* const* values, const size_t* sizes,
                                       size_t count) {
  return guarded([&] {
    const kiln_launch& in = given(launch, "launch");
    kiln::Launch config{.grid = size_of(in.grid), .block = size_of(in.block), .stream = in.stream};
    set_if_given(config.shared_bytes, in.shared_bytes);
    set_if_given(config.cluster, in.cluster);
    kiln::Grouping groups{size_of(given(grouping, "grouping").cluster), grouping->cooperative};
    groups.cluster.x = std::max(groups.cluster.x, 1U);
    kernel_of(kernel).launch_grouped_packed(config, groups, items(values, count, "values"),
                                            items(sizes, count, "sizes"));
  });
}

kiln_status kiln_kernel_launch(const kiln_kernel* kernel, const kiln_launch* launch, const void* const* values,
                               const size_t* sizes, size_t count) {
  const kiln_grouping none{};
  return kiln_kernel_launch_grouped(kernel, launch, &none, values, sizes, count);
}
