#include "cache/remote_tier.hpp"

#include "kiln/error.hpp"
#include "platform/text.hpp"

namespace kiln::cache {

RemoteTier::RemoteTier(const Config& config, Warnings& warnings) : warnings_(warnings) {
  if (config.remote.empty()) return;
  try {
    remote_.emplace(RemoteAddress::parse(config.remote), config.remote_patience);
    readable_ = writable_ = true;
  } catch (const Error& error) {
    warnings_.once("remote", text::cat("the remote cache is not used: ", error.what()));
  }
}

std::vector<Entry> RemoteTier::read(const Key& key) {
  if (!readable_) return {};
  try {
    Remote::Fetched fetched = remote_->fetch(key);
    if (fetched.damaged)
      warn("remote damaged", text::cat("sent a damaged entry for ", key.hex(), ", which is ignored"));
    return std::move(fetched.entries);
  } catch (const std::exception& error) {
    give_up(error);
    return {};
  }
}

bool RemoteTier::write(const Key& key, const Entry& entry) {
  if (!writable_) return false;
  try {
    remote_->publish(key, entry);
    return true;
  } catch (const RemoteRefusal& refusal) {
    writable_ = false;
    warn("remote refuses", text::cat("is only read from now on (", refusal.what(), ")"));
  } catch (const std::exception& error) {
    give_up(error);
  }
  return false;
}

void RemoteTier::warn(std::string_view subject, std::string_view what) {
  warnings_.once(subject, text::cat("the remote cache ", remote_->address().display(), ' ', what));
}

void RemoteTier::give_up(const std::exception& error) {
  readable_ = writable_ = false;
  warn("remote", text::cat("is no longer used (", error.what(), "); check the server and KILN_CACHE_REMOTE"));
}

}  // namespace kiln::cache
