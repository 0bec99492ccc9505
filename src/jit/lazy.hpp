#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <optional>

namespace kiln::jit {

/// Values that are made at first use and then stay where they are. Making one holds up only those who want the same.
template <class Key, class Value>
class LazyMap {
 public:
  template <class Make>
  const Value& get(const Key& key, const Make& make) {
    Slot& slot = find(key);
    const std::scoped_lock lock(slot.mutex);
    if (!slot.value) slot.made = &slot.value.emplace(make());
    return *slot.value;
  }

  /// Null unless the value has been made. It does not wait for one that is being made.
  const Value* peek(const Key& key) { return find(key).made; }

 private:
  struct Slot {
    std::mutex mutex;
    std::optional<Value> value;
    std::atomic<const Value*> made = nullptr;
  };

  Slot& find(const Key& key) {
    const std::scoped_lock lock(mutex_);
    return slots_[key];
  }

  std::mutex mutex_;
  std::map<Key, Slot> slots_;
};

}  // namespace kiln::jit
