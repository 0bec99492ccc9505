#include "jit/builder.hpp"

#include "jit/compile.hpp"
#include "jit/source/outside.hpp"
#include "platform/text.hpp"
#include "target/gpus.hpp"

namespace kiln::jit {
namespace {

using Score = std::optional<std::int64_t>;

CodePtr code_of(const cache::Key& key, cache::Entry entry) {
  auto info = CodeInfo::from(entry.attributes);
  return info ? std::make_shared<Code>(Code{std::move(*info), std::move(entry.payload), key}) : nullptr;
}

bool is_same(const CodeInfo& a, const CodeInfo& b) {
  return a.target == b.target && a.compiler == b.compiler && a.outside == b.outside;
}

/// Where an entry of a single kernel's key says that its code is.
std::optional<cache::Key> linked_key(const cache::Attributes& attributes) {
  const auto found = attributes.find("module");
  return found != attributes.end() ? cache::Key::parse(found->second) : std::nullopt;
}

}  // namespace

class Builder::Turn {
 public:
  Turn(Builder& builder, Urgency urgency, std::size_t threads) : builder_(builder), urgent_(urgency == Urgency::now) {
    std::unique_lock lock(builder_.mutex_);
    const auto may_begin = [&] { return builder_.urgent_builds_ == 0 || builder_.builds_ + 1 < threads; };
    if (!urgent_) builder_.calm_.wait(lock, may_begin);
    ++builder_.builds_;
    builder_.urgent_builds_ += urgent_ ? 1 : 0;
  }
  ~Turn() {
    const std::scoped_lock lock(builder_.mutex_);
    --builder_.builds_;
    builder_.urgent_builds_ -= urgent_ ? 1 : 0;
    builder_.calm_.notify_all();
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

 private:
  Builder& builder_;
  bool urgent_;
};

/// The headers that count are those of the compiler's own version, if that is installed.
std::string Builder::changed_since(const CodeInfo& info, const Request& request) {
  if (info.outside.empty()) return {};
  if (request.sources) return changed_outside(info.outside, *request.sources, compilers_.toolkit_of(info.compiler));
  return request.vouched == std::pair(cache::Key::of(info.outside), info.compiler) ? "" : "what has not been read";
}

CodePtr Builder::find(const Request& request, const Wish& wish) {
  if (!request.cacheable()) return nullptr;
  const auto score = [&](const CodeInfo& info) -> Score {
    const bool fits = loads(wish.destination, info.target, info.compiler) &&
                      (wish.compiler == 0 || wish.compiler == info.compiler) &&
                      (!wish.only_ptx || info.target.is_ptx());
    if (!fits || !changed_since(info, request).empty()) return {};
    return (std::int64_t{fitness(wish.destination, info.target)} << 32) + info.compiler;
  };
  std::vector<CodePtr> kept;
  {
    const std::scoped_lock lock(mutex_);
    for (auto [one, end] = kept_.equal_range(request.key); one != end; ++one) kept.push_back(one->second);
  }
  std::pair<Score, CodePtr> best;
  for (const CodePtr& code : kept) {
    if (const Score own = score(code->info); own > best.first) best = {own, code};
  }
  if (best.second) return best.second;

  std::set<cache::Key> links;
  const auto find_under = [&](const cache::Key& key) {
    auto found = store_.find(key, [&](const cache::Attributes& attributes) {
      if (const auto link = key == request.key ? linked_key(attributes) : std::nullopt) links.insert(*link);
      const auto info = CodeInfo::from(attributes);
      return info ? score(*info) : std::nullopt;
    });
    return found ? code_of(key, std::move(found->entry)) : nullptr;
  };
  if (CodePtr code = find_under(request.key)) return code;
  for (const cache::Key& link : links) {
    CodePtr code = find_under(link);
    if (!code) continue;
    // Finding the link marks it as used, and keeps one that came from a server.
    store_.find(request.key,
                [&](const cache::Attributes& seen) { return linked_key(seen) == link ? Score(0) : Score(); });
    return code;
  }
  const std::optional<cache::Key> older = request.key_as_typed();
  return older ? find_under(*older) : nullptr;
}

CodePtr Builder::find_for_older_gpu(const Request& request, const Wish& wish) {
  CodePtr best;
  for (const target::Architecture& older : target::architectures()) {
    if (older.capability >= request.capability) continue;
    const CodePtr code = find(request.for_capability(older.capability), wish);
    if (code && (!best || fitness(wish.destination, code->info.target) > fitness(wish.destination, best->info.target)))
      best = code;
  }
  return best;
}

std::string Builder::why_stale(const Request& request) {
  std::string changed;
  store_.find(request.key, [&](const cache::Attributes& attributes) {
    if (const auto info = CodeInfo::from(attributes); info && changed.empty()) changed = changed_since(*info, request);
    return Score();
  });
  return changed;
}

bool Builder::is_stored(const Code& code) {
  const auto found = store_.find(code.key, [&](const cache::Attributes& attributes) {
    const auto info = CodeInfo::from(attributes);
    return info && is_same(*info, code.info) ? Score(0) : Score();
  });
  return found && found->origin != cache::Origin::memory;
}

/// Lets a request for any one of several kernels find the code that holds them all.
void Builder::link_entries(const Request& request, const Code& code) {
  if (code.info.kernels.size() < 2) return;
  for (const std::string& name : code.info.unique_names()) {
    store_.put(request.for_entry(name).key, {{{"name", name},
                                              {"gpu", text::cat("sm_", request.capability)},
                                              {"target", "link"},
                                              {"module", request.key.hex()}},
                                             ""});
  }
}

Builder::Built Builder::build(const Request& request, const Assignment& assignment, Urgency urgency,
                              std::size_t threads) {
  const Turn turn(*this, urgency, threads);
  const auto run_compiler = [&] {
    ++compiles_;
    return compile(request, assignment, log_, workspace_);
  };
  if (!request.cacheable()) {
    log_.once(LogLevel::warn,
              text::cat(request.name, " is compiled without the cache: kiln ", request.sources->unknown(),
                        "; move it to a folder of its own, or include files by their names"));
    return {std::make_shared<Code>(run_compiler()), true};
  }
  const auto is_this_compilers = [&](const cache::Attributes& attributes) {
    const auto info = CodeInfo::from(attributes);
    const bool fits = info && info->target == assignment.target && info->compiler == assignment.version();
    const Toolkit& toolkit = assignment.compiler->include_dirs;
    return fits && changed_outside(info->outside, *request.sources, toolkit).empty() ? Score(0) : Score();
  };
  cache::Found found = store_.find_or_build(request.key, is_this_compilers, [&] {
    Code code = run_compiler();
    link_entries(request, code);
    return cache::Entry{code.info.attributes(request.name, request.capability), std::move(code.image)};
  });
  return {code_of(request.key, std::move(found.entry)), found.origin == cache::Origin::built};
}

void Builder::keep(const cache::Key& key, const CodePtr& code) {
  const std::scoped_lock lock(mutex_);
  for (auto [kept, end] = kept_.equal_range(key); kept != end; ++kept) {
    if (is_same(kept->second->info, code->info)) return;
  }
  kept_.emplace(key, code);
}

}  // namespace kiln::jit
