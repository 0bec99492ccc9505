#include "ops/scratch_pool.hpp"

#include <algorithm>

namespace kiln::ops {

cuda::Memory filled_memory(const cuda::GpuPtr& gpu, std::size_t bytes, unsigned char value) {
  // On a stream of its own: the caller's may be capturing, and then the fill would wait for a replay.
  const cuda::RelaxedCapture relaxed(gpu->driver());
  cuda::Memory memory(gpu, bytes);
  const cuda::OwnedStream side(gpu);
  gpu->driver().memset8_async(memory.address(), value, bytes, side.get());
  side.synchronize();
  return memory;
}

ScratchSet::ScratchSet(const cuda::GpuPtr& gpu)
    : flags(filled_memory(gpu, flag_count * sizeof(std::uint32_t), 0)), last_use(gpu, CU_EVENT_DISABLE_TIMING) {}

ScratchSet::~ScratchSet() {
  if (!flags.exists()) last_use.abandon();
}

ScratchPool::User ScratchPool::user_of(Stream stream) {
  if (stream == CU_STREAM_PER_THREAD) return {stream, std::this_thread::get_id()};
  return {stream == CU_STREAM_LEGACY ? nullptr : stream, {}};
}

ScratchPool::Sets& ScratchPool::current_sets() {
  const cuda::ContextId context = engine_.enter().id();
  if (const auto found = contexts_.find(context); found != contexts_.end()) return found->second;
  // A new context often replaces one that has ended, whose sets can be forgotten.
  const auto has_ended = [](const Entry& entry) { return !entry.set->flags.exists(); };
  std::erase_if(contexts_, [&](const auto& other) {
    return std::ranges::all_of(other.second.kept, has_ended) && std::ranges::all_of(other.second.shared, has_ended);
  });
  return contexts_[context];
}

ScratchPool::Entry& ScratchPool::keep(Sets& sets, const User& user) {
  if (const auto kept = std::ranges::find(sets.kept, user, &Entry::user); kept != sets.kept.end()) return *kept;
  // The stream has already waited for the earlier users of the set that it used last, unless one still holds it.
  const auto last = std::ranges::find(sets.shared, user, &Entry::user);
  if (last == sets.shared.end() || last->set.use_count() > 1)
    return sets.kept.emplace_back(Entry{std::make_shared<ScratchSet>(engine_.gpu()), user});
  sets.kept.push_back(*last);
  sets.shared.erase(last);
  return sets.kept.back();
}

ScratchPool::Entry& ScratchPool::share(Sets& sets, const User& user) {
  if (const auto last = std::ranges::find(sets.shared, user, &Entry::user); last != sets.shared.end()) return *last;
  if (sets.shared.size() < most_shared_sets)
    return sets.shared.emplace_back(Entry{std::make_shared<ScratchSet>(engine_.gpu()), user});
  std::rotate(sets.shared.begin(), sets.shared.begin() + 1, sets.shared.end());
  return sets.shared.back() = {sets.shared.back().set, user};
}

ScratchPool::Lease ScratchPool::lease(Stream stream) {
  const User user = user_of(stream);
  const bool is_default = user.first == nullptr;
  const bool captured = !is_default && cuda::is_capturing(engine_.driver(), stream);
  const std::scoped_lock lock(mutex_);
  Sets& sets = current_sets();
  if (!is_default && !captured && std::ranges::count(sets.kept, user, &Entry::user) == 0) {
    Entry& shared = share(sets, user);
    shared.uses = std::min(shared.uses + 1, uses_to_keep);
    if (shared.uses < uses_to_keep || sets.kept.size() >= most_kept_sets) return {shared.set, true};
  }
  Entry& kept = keep(sets, user);
  kept.captured |= captured;
  return {kept.set, false};
}

void ScratchPool::keep(Stream stream) {
  const auto scope = engine_.enter();
  const std::scoped_lock lock(mutex_);
  keep(current_sets(), user_of(stream));
}

void ScratchPool::release(Stream stream) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(current_sets().kept, [&](const Entry& entry) { return entry.user == user_of(stream); });
}

void ScratchPool::release_uncaptured() {
  const auto scope = engine_.enter();
  const std::scoped_lock lock(mutex_);
  Sets& sets = current_sets();
  std::vector<Entry> unused;
  for (std::vector<Entry>* entries : {&sets.kept, &sets.shared}) {
    const auto stays = [](const Entry& entry) { return entry.captured || entry.set.use_count() > 1; };
    const auto rest = std::ranges::stable_partition(*entries, stays);
    std::ranges::move(rest, std::back_inserter(unused));
    entries->erase(rest.begin(), rest.end());
  }
  engine_.driver().context_synchronize();
}

}  // namespace kiln::ops
