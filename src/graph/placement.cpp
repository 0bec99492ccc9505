#include "graph/placement.hpp"

#include <algorithm>
#include <limits>

#include "ops/rows/copy.hpp"

namespace kiln::graph {
namespace {

using Kind = Value::Kind;

constexpr int always = std::numeric_limits<int>::max();
constexpr std::size_t alignment = 256;

/// The steps from the first to the last in which a value's memory must hold it.
struct Life {
  int value = 0;
  int first = always;
  int last = -1;
  bool moves = false;
};

/// One for each value that a step uses. Persistent values have none, since they share no memory.
std::vector<Life> lives_of(const Program& program) {
  std::vector<Life> lives(program.values.size());
  for (int place = 0; place < std::ssize(program.steps); ++place) {
    for (const ops::Use& use : program.steps[place].uses()) {
      const Value& value = program.values[value_of(use)];
      if (value.kind == Kind::persistent) continue;
      Life& life = lives[value_of(use)];
      life = {.value = value_of(use),
              .first = value.kind == Kind::input ? -1 : std::min(life.first, place),
              .last = value.kind == Kind::result ? always : place,
              .moves = value.home == nullptr};
    }
  }
  std::erase_if(lives, [](const Life& life) { return life.last < 0; });
  return lives;
}

/// Whether the step that is the last to need one value may write the other over it.
bool hands_over(const Program& program, const Life& old, const Life& fresh) {
  const std::vector<ops::Use> uses = program.steps[old.last].uses();
  const auto address = [&](const ops::Use& use) { return program.values[value_of(use)].home + offset_of(*use.tensor); };
  for (const ops::Use& a : uses) {
    for (const ops::Use& b : uses) {
      if (value_of(a) != old.value || value_of(b) != fresh.value) continue;
      if (!may_alias(a, b) || address(a) != address(b)) return false;
    }
  }
  return true;
}

/// Whether two values whose homes overlap are needed at the same time.
bool collide(const Program& program, const Life& a, const Life& b) {
  const auto& [old, fresh] = a.first <= b.first ? std::tie(a, b) : std::tie(b, a);
  if (fresh.first < 0 || old.last < fresh.first) return false;
  return old.last > fresh.first || old.first == fresh.first || !hands_over(program, old, fresh);
}

/// Each value that moves takes the lowest offset that is free throughout its life.
Placement lay_out(const Program& program, std::vector<Life> lives) {
  struct Taken {
    std::size_t begin, end;
    int last;
  };
  Placement placement{std::vector<std::optional<std::size_t>>(program.values.size())};
  std::erase_if(lives, [](const Life& life) { return !life.moves; });
  std::ranges::sort(lives, {}, &Life::first);
  std::vector<Taken> taken;
  for (const Life& life : lives) {
    std::erase_if(taken, [&](const Taken& range) { return range.last < life.first; });
    const std::size_t bytes = (program.values[life.value].bytes + alignment - 1) / alignment * alignment;
    std::size_t offset = 0;
    auto next = taken.begin();
    for (; next != taken.end() && next->begin < offset + bytes; ++next) offset = next->end;
    taken.insert(next, {offset, offset + bytes, life.last});
    placement.spare_offsets[life.value] = offset;
    placement.spare_bytes = std::max(placement.spare_bytes, offset + bytes);
  }
  return placement;
}

}  // namespace

std::vector<std::byte*> Placement::addresses(const Program& program, std::byte* spare) const {
  std::vector<std::byte*> all(program.values.size());
  for (std::size_t i = 0; i < all.size(); ++i) {
    const auto& offset = spare_offsets[i];
    all[i] = offset ? spare + *offset : program.values[i].home;
  }
  return all;
}

std::optional<Placement> place(const Program& program) {
  std::vector<Life> lives = lives_of(program);
  const auto held_by = [&](const Life& life) -> const Value& { return program.values[life.value]; };
  const auto cost = [&](const Life& life) { return std::pair(held_by(life).kind != Kind::local, held_by(life).bytes); };
  std::ranges::sort(lives, {}, [&](const Life& life) { return held_by(life).home; });
  for (auto a = lives.begin(); a != lives.end(); ++a) {
    for (auto b = a + 1; !a->moves && b != lives.end() && held_by(*b).home < held_by(*a).home + held_by(*a).bytes;
         ++b) {
      if (b->moves || !collide(program, *a, *b)) continue;
      Life& cheaper = cost(*a) <= cost(*b) ? *a : *b;
      if (held_by(cheaper).kind != Kind::local) return std::nullopt;
      cheaper.moves = true;
    }
  }
  return lay_out(program, std::move(lives));
}

void copy_results_home(Program& program) {
  std::vector<Life> inputs = lives_of(program), results = inputs;
  std::erase_if(inputs, [&](const Life& life) { return program.values[life.value].kind != Kind::input; });
  std::erase_if(results, [&](const Life& life) { return program.values[life.value].kind != Kind::result; });
  for (const Life& life : results) {
    const Value result = program.values[life.value];
    const auto is_in_its_way = [&](const Life& other) {
      const Value& input = program.values[other.value];
      return input.home < result.home + result.bytes && result.home < input.home + input.bytes &&
             collide(program, other, life);
    };
    if (result.bytes % sizeof(std::int32_t) != 0 || std::ranges::none_of(inputs, is_in_its_way)) continue;
    const auto words = [&](int value) {
      return dense(symbolic_address(value), Integer::i32,
                   {static_cast<std::int64_t>(result.bytes / sizeof(std::int32_t))});
    };
    ops::Operation copy = ops::Copy{words(static_cast<int>(program.values.size())), words(life.value)};
    if (!copy.objection().empty()) continue;
    program.steps.push_back(std::move(copy));
    program.values[life.value] = {.bytes = result.bytes};
    program.values.push_back(result);
  }
}

Placement place_unfused(const Program& program) { return lay_out(program, lives_of(program)); }

}  // namespace kiln::graph
