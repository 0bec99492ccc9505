#include "jit/findings.hpp"

#include "jit/embedded.hpp"
#include "platform/text.hpp"

namespace kiln::jit {
namespace {

using text::cat;

constexpr std::string_view measured = "measured ", guessed = "guessed ", begun = "begun";

std::optional<std::int64_t> any_entry(const cache::Attributes& /*attributes*/) { return 0; }

}  // namespace

// A later kiln keeps to the same rung while it has one of that name.
cache::Key Findings::tuning_key(const Ladder& ladder) const {
  cache::Hasher hasher;
  hasher.add("tuning").add(profile_.name).add(profile_.capability).add(profile_.smpbo);
  return hasher.add(ladder.subject).finish();
}

// A verdict ends with any change of the sources, the compiler or the driver.
cache::Key Findings::verdict_key(const Ladder& ladder, const Rung& rung, int compiler) const {
  cache::Hasher hasher;
  hasher.add("verdict").add(tuning_key(ladder)).add(rung.general_name()).add(compiler).add(profile_.driver_version);
  for (const EmbeddedFile& file : embedded_files()) hasher.add(file.hash);
  return hasher.finish();
}

cache::Entry Findings::entry(std::string name, std::string payload) const {
  return {{{"name", std::move(name)},
           {"gpu", cat("sm_", profile_.capability)},
           {"target", "findings"},
           {"model", profile_.name}},
          std::move(payload)};
}

std::optional<Findings::Tuning> Findings::tuning(const Ladder& ladder) const {
  const auto found = store_->find(tuning_key(ladder), any_entry);
  for (const std::string_view basis : {measured, guessed}) {
    if (found && found->entry.payload.starts_with(basis))
      return Tuning{found->entry.payload.substr(basis.size()), basis == measured};
  }
  return std::nullopt;
}

void Findings::remember(const Ladder& ladder, const Tuning& tuning) const {
  store_->put(tuning_key(ladder),
              entry(cat("tuning of ", ladder.subject), cat(tuning.measured ? measured : guessed, tuning.rung)));
}

std::optional<Findings::Fault> Findings::verdict(const Ladder& ladder, const Rung& rung, int compiler) const {
  auto found = store_->find(verdict_key(ladder, rung, compiler), any_entry);
  return found ? std::optional(std::move(found->entry.payload)) : std::nullopt;
}

Findings::Fault Findings::judge(const Ladder& ladder, const Rung& rung, int compiler, bool again,
                                const std::function<Fault()>& check) const {
  const cache::Key key = verdict_key(ladder, rung, compiler);
  const auto run = [&]() -> Fault {
    if (!again && store_->find_record(key) == begun) return "ended the last process that tried it";
    store_->put_record(key, begun);
    return check();
  };
  const auto judged = [&] { return entry(cat("check of ", rung.general_name(), " for ", ladder.subject), run()); };
  try {
    // The key's lock tells a check that another process is making from one that has died.
    const cache::Entry found = again ? judged() : store_->find_or_build(key, any_entry, judged).entry;
    if (again) store_->put(key, found);
    store_->put_record(key, "");
    return found.payload;
  } catch (const std::exception&) {
    store_->put_record(key, "");
    throw;
  }
}

}  // namespace kiln::jit
