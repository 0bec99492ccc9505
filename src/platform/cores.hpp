#pragma once

#include <filesystem>

namespace kiln::platform {

/// How many threads can run at once: the cores that this one may use, within its container's quota.
int usable_cores(const std::filesystem::path& quota_file = "/sys/fs/cgroup/cpu.max");

}  // namespace kiln::platform
