#include "jit/builder.hpp"

#include "jit/compile.hpp"
#include "platform/text.hpp"

namespace kiln::jit {
namespace {

CodePtr code_of(cache::Entry entry) {
  auto info = CodeInfo::from(entry.attributes);
  return info ? std::make_shared<Code>(Code{std::move(*info), std::move(entry.payload)}) : nullptr;
}

}  // namespace

cache::Rank only(const target::Target& target, int compiler) {
  return [=](const cache::Attributes& attributes) -> std::optional<std::int64_t> {
    const auto info = CodeInfo::from(attributes);
    if (info && info->target == target && info->compiler == compiler) return 0;
    return std::nullopt;
  };
}

class Builder::Turn {
 public:
  Turn(Builder& builder, Urgency urgency) : builder_(builder), urgent_(urgency == Urgency::now) {
    std::unique_lock lock(builder_.mutex_);
    if (urgent_) {
      ++builder_.urgent_builds_;
    } else {
      builder_.calm_.wait(lock, [&] { return builder_.urgent_builds_ == 0; });
    }
  }
  ~Turn() {
    const std::scoped_lock lock(builder_.mutex_);
    if (urgent_ && --builder_.urgent_builds_ == 0) builder_.calm_.notify_all();
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

 private:
  Builder& builder_;
  bool urgent_;
};

CodePtr Builder::find(const Request& request, const target::Destination& destination, int compiler) {
  if (!request.cacheable()) return nullptr;
  const auto rank = [&](const CodeInfo& info) -> std::optional<std::int64_t> {
    if (!loads(destination, info.target, info.compiler) || (compiler != 0 && compiler != info.compiler)) return {};
    return (std::int64_t{fitness(destination, info.target)} << 32) + info.compiler;
  };
  {
    const std::scoped_lock lock(mutex_);
    CodePtr best;
    for (auto [kept, end] = kept_.equal_range(request.key); kept != end; ++kept) {
      if (rank(kept->second->info) > (best ? rank(best->info) : std::nullopt)) best = kept->second;
    }
    if (best) return best;
  }
  auto found = store_.find(request.key, [&](const cache::Attributes& attributes) {
    const auto info = CodeInfo::from(attributes);
    return info ? rank(*info) : std::nullopt;
  });
  return found ? code_of(std::move(found->entry)) : nullptr;
}

Builder::Built Builder::build(const Request& request, const Assignment& assignment, Urgency urgency) {
  const Turn turn(*this, urgency);
  const auto run_compiler = [&] {
    ++compiles_;
    return compile(request, assignment, log_);
  };
  if (!request.cacheable()) {
    log_.once(LogLevel::warn, text::cat(request.name, " is compiled without the cache, since kiln cannot follow ",
                                        request.sources.unknown, "; include files by their names"));
    return {std::make_shared<Code>(run_compiler()), true};
  }
  cache::Found found = store_.find_or_build(request.key, only(assignment.target, assignment.version()), [&] {
    Code code = run_compiler();
    return cache::Entry{code.info.attributes(request.name, request.capability), std::move(code.image)};
  });
  return {code_of(std::move(found.entry)), found.origin == cache::Origin::built};
}

void Builder::keep(const cache::Key& key, const CodePtr& code) {
  const std::scoped_lock lock(mutex_);
  for (auto [kept, end] = kept_.equal_range(key); kept != end; ++kept) {
    if (kept->second->info.target == code->info.target && kept->second->info.compiler == code->info.compiler) return;
  }
  kept_.emplace(key, code);
}

}  // namespace kiln::jit
