// The C interface to the runtime and warm-up.
#include <algorithm>
#include <mutex>

#include "api/c_bridge.hpp"
#include "kiln/warm.hpp"

using namespace kiln::c;

struct kiln_runtime {
  kiln::Runtime runtime;
};

struct kiln_warmup {
  explicit kiln_warmup(const kiln::WarmRequest& request) : warmup(request) {}

  kiln_warm_result wait() {
    const std::scoped_lock lock(mutex);
    if (!result) {
      result = warmup.wait();
      for (const auto& [target, reason] : result->skipped) skipped.push_back({target.c_str(), reason.c_str()});
      for (const std::string& kernel : result->missing) missing.push_back(kernel.c_str());
    }
    return {.compiled = result->compiled,
            .cached = result->cached,
            .bytes = result->bytes,
            .lowest_driver = result->lowest_driver,
            .skipped = skipped.data(),
            .skipped_count = skipped.size(),
            .missing = missing.data(),
            .missing_count = missing.size()};
  }

  kiln::Warmup warmup;
  std::mutex mutex;
  std::optional<kiln::WarmResult> result;
  std::vector<kiln_named_text> skipped;
  std::vector<const char*> missing;
};

namespace {

void require_unused(std::span<const std::uint64_t> reserved) {
  if (std::ranges::count(reserved, 0U) == std::ssize(reserved)) return;
  throw kiln::Error(kiln::ErrorCode::invalid_argument,
                    "`reserved` is not 0: start the struct as all zeros, or load the kiln whose header you have");
}

std::optional<bool> switch_of(std::int32_t value, const char* field) {
  require_constant(value, 0, KILN_OFF, field);
  return value == 0 ? std::nullopt : std::optional(value == KILN_ON);
}

kiln::Options options_of(const kiln_options& in) {
  static_assert(KILN_PRECISION_F16 + static_cast<int>(kiln::Precision::fp4) == KILN_PRECISION_FP4);
  static_assert(KILN_LOG_ERROR + static_cast<int>(kiln::LogLevel::debug) == KILN_LOG_DEBUG);
  require_unused(in.reserved);
  require_constant(in.precision, 0, KILN_PRECISION_FP4, "precision");
  require_constant(in.log_level, 0, KILN_LOG_DEBUG, "log_level");

  kiln::Options options{.cache_shared = switch_of(in.cache_shared, "cache_shared"),
                        .compile = switch_of(in.compile, "compile"),
                        .pdl = switch_of(in.pdl, "pdl")};
  set_path_if_given(options.cache_dir, in.cache_dir);
  set_if_given(options.cache_max_bytes, in.cache_max_bytes);
  set_if_given(options.cache_remote, in.cache_remote);
  set_path_if_given(options.nvrtc, in.nvrtc);
  set_path_if_given(options.record, in.record);
  set_if_given(options.target, in.target);
  set_if_given(options.smpbo, in.smpbo);
  if (in.cache_readonly != nullptr || in.cache_readonly_count > 0) {
    options.cache_readonly = paths_of(in.cache_readonly, in.cache_readonly_count, "cache_readonly");
  }
  if (in.precision != 0) options.precision = static_cast<kiln::Precision>(in.precision - KILN_PRECISION_F16);
  if (in.log_level != 0) options.log_level = static_cast<kiln::LogLevel>(in.log_level - KILN_LOG_ERROR);
  if (in.log != nullptr) {
    options.log = [log = in.log, context = in.log_context](kiln::LogLevel level, std::string_view text) {
      log(context, KILN_LOG_ERROR + static_cast<int>(level), std::string(text).c_str());
    };
  }
  return options;
}

kiln::WarmRequest request_of(const kiln_warm_request& in) {
  require_unused(in.reserved);
  const auto format = [](kiln_type type) { return static_cast<kiln::Format>(type); };
  kiln::WarmRequest request{.devices = converted(in.devices, in.device_count, "devices", device_of),
                            .weights = converted(in.weights, in.weights_count, "weights", shape_of),
                            .kv_formats = converted(in.kv_formats, in.kv_format_count, "kv_formats", format),
                            .views = converted(in.views, in.view_count, "views", format),
                            .kernels = converted(in.kernels, in.kernel_count, "kernels", candidates_of),
                            .records = paths_of(in.records, in.record_count, "records"),
                            .general = in.general,
                            .jobs = in.jobs,
                            .check = in.check};
  for (const int size : items(in.head_sizes, in.head_size_count, "head_sizes")) request.head_sizes.push_back(size);
  if (in.progress != nullptr) {
    request.progress = [report = in.progress, context = in.progress_context](const kiln::WarmProgress& now) {
      report(context, now.done, now.total, now.kernel.c_str());
    };
  }
  return request;
}

const kiln::Runtime& runtime_of(const kiln_runtime* handle) { return given(handle, "runtime").runtime; }

}  // namespace

const char* kiln_version(void) { return KILN_VERSION; }

kiln_status kiln_runtime_create(const kiln_options* options, kiln_runtime** runtime) {
  return create(runtime, [&] {
    return new kiln_runtime{kiln::Runtime(options != nullptr ? options_of(*options) : kiln::Options{})};
  });
}

void kiln_runtime_destroy(kiln_runtime* runtime) { delete runtime; }

kiln_status kiln_runtime_device_count(const kiln_runtime* runtime, int32_t* count) {
  return guarded([&] { given(count, "count") = runtime_of(runtime).device_count(); });
}

kiln_status kiln_runtime_device(const kiln_runtime* runtime, int32_t index, kiln_device** device) {
  return create(device, [&] { return new kiln_device{runtime_of(runtime).device(index)}; });
}

kiln_status kiln_runtime_target(const kiln_runtime* runtime, const char* name, kiln_device** device) {
  return create(device, [&] { return new kiln_device{runtime_of(runtime).target(&given(name, "name"))}; });
}

kiln_status kiln_runtime_profile(const kiln_runtime* runtime, const kiln_profile* profile, kiln_device** device) {
  return create(device, [&] {
    const auto& [name, capability, smpbo, multiprocessors, no_tensor_cores, driver] = given(profile, "profile");
    return new kiln_device{runtime_of(runtime).target(
        kiln::Profile{name != nullptr ? name : "", capability, smpbo, multiprocessors, !no_tensor_cores, driver})};
  });
}

kiln_status kiln_runtime_add_cache(const kiln_runtime* runtime, const void* entries, size_t bytes) {
  return guarded(
      [&] { runtime_of(runtime).add_cache(items(static_cast<const std::byte*>(entries), bytes, "entries")); });
}

void kiln_device_destroy(kiln_device* device) { delete device; }

kiln_status kiln_device_release_scratch(const kiln_device* device, kiln_stream captured) {
  return guarded([&] { device_of(device).release_scratch(captured); });
}

kiln_status kiln_device_profile(const kiln_device* device, kiln_profile* profile) {
  return guarded([&] {
    const auto& [name, capability, smpbo, multiprocessors, tensor_cores, driver] = device_of(device).profile();
    given(profile, "profile") = {name.c_str(), capability, smpbo, multiprocessors, !tensor_cores, driver};
  });
}

kiln_status kiln_warmup_create(const kiln_warm_request* request, kiln_warmup** warmup) {
  return create(warmup, [&] { return new kiln_warmup(request_of(given(request, "request"))); });
}

void kiln_warmup_destroy(kiln_warmup* warmup) { delete warmup; }

kiln_status kiln_warmup_wait(kiln_warmup* warmup, kiln_warm_result* result) {
  return guarded([&] { given(result, "result") = given(warmup, "warmup").wait(); });
}
