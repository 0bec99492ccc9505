#include "matrix/program/cells.hpp"

#include <algorithm>
#include <cctype>
#include <functional>
#include <map>
#include <set>

#include "api/catalogue.hpp"
#include "formats/table.hpp"
#include "jit/gate.hpp"
#include "jit/request.hpp"
#include "platform/text.hpp"
#include "target/features.hpp"
#include "target/gpus.hpp"

namespace kiln::matrix {
namespace {

using jit::Assignment;
using text::cat;

std::string needs_of(const Candidate& kernel) {
  std::string needs;
  for (const Feature need : kernel.needs) needs += cat(name(need), ' ');
  return needs;
}

std::string identity_of(const Candidate& kernel) {
  std::string identity = cat(needs_of(kernel), kernel.entry, '\n', kernel.source, kernel.shared_bytes);
  for (const auto& [macro, value] : kernel.definitions) identity += cat(' ', macro, '=', value);
  return identity;
}

bool names_a_format(std::string_view word) {
  return word == "floats" || std::ranges::any_of(formats(), [&](Format format) {
           return word == name(format) || word == quant::info_of(format).type;
         });
}

/// The words that pick a kernel's configuration, without its sizes and formats.
std::string family_of(const Candidate& kernel) {
  std::string words = cat(kernel.entry, ' ', kernel.source);
  std::ranges::replace_if(
      words, [](unsigned char c) { return std::isalnum(c) == 0 && c != '_'; }, ' ');
  std::set<std::string_view> kept;
  for (const std::string_view word : text::split(words, ' ')) {
    if (!text::parse_number<int>(word) && !names_a_format(word)) kept.insert(word);
  }
  return needs_of(kernel) + text::join(kept, " ");
}

std::string feature_set_of(const target::Target& target, int compiler) {
  std::string features = target::has_pdl(target.architecture) ? "pdl " : "";
  for (const target::FeatureRule& rule : target::feature_rules()) {
    if (target::assembles(rule.feature, target, compiler)) features += cat(rule.name, ' ');
  }
  return features;
}

/// The rung that a card gets, and if that one uses cuBLAS, what it gets without.
std::vector<const jit::Rung*> rungs_used(const jit::Ladder& ladder, const Profile& card, Precision precision,
                                         const Assignment& assignment) {
  const auto assembles = [&](const Candidate& kernel) {
    return std::ranges::all_of(
        kernel.needs, [&](Feature need) { return target::assembles(need, assignment.target, assignment.version()); });
  };
  std::vector<const jit::Rung*> used;
  for (const jit::Rung& rung : ladder.rungs) {
    if (rung.uses_cublas && !used.empty()) continue;
    if (!std::ranges::all_of(rung.kernels, assembles) || jit::gate(rung, card, precision)) continue;
    used.push_back(&rung);
    if (!rung.uses_cublas) break;
  }
  return used;
}

std::vector<Profile> cards_of(int capability, bool with_lowered_limits) {
  const Profile usual = target::profile_of(*target::find_architecture(capability));
  std::vector<Profile> cards{usual};
  if (target::some_lack_tensor_cores(capability)) cards.emplace_back(usual).tensor_cores = false;
  if (with_lowered_limits) {
    for (const int smpbo : {28 << 10, 0}) cards.emplace_back(usual).smpbo = smpbo;
  }
  return cards;
}

/// Every kernel for each of these, which are all of one architecture.
std::vector<Cell> cells_of_architecture(const std::vector<Assignment>& assignments, bool with_lowered_limits) {
  const jit::Catalogue catalogue = api::catalogue_of({.general = true});
  std::vector<Cell> cells;
  std::set<std::string> seen;
  const std::vector<Profile> cards = cards_of(assignments.front().target.architecture, with_lowered_limits);
  for (const Profile& card : cards) {
    for (const jit::Ladder& ladder : catalogue(card)) {
      for (const Assignment& assignment : assignments) {
        std::set<const jit::Rung*> rungs;
        for (const Precision precision : {Precision::f16, Precision::int8, Precision::fp4}) {
          for (const jit::Rung* rung : rungs_used(ladder, card, precision, assignment)) rungs.insert(rung);
        }
        for (const jit::Rung* rung : rungs) {
          for (const Candidate& kernel : rung->kernels) {
            if (seen.insert(cat(assignment.version(), identity_of(kernel))).second) {
              cells.push_back({assignment, kernel, ladder.subject, card.smpbo < cards.front().smpbo});
            }
          }
        }
      }
    }
  }
  return cells;
}

/// Hopper and the commonest GeForce, whose rungs differ most, with a compiler each.
bool gets_every_kernel(const Assignment& assignment) {
  const int major = assignment.version() / 1000;
  return (assignment.target.architecture == 90 && major == 13) || (assignment.target.architecture == 86 && major == 12);
}

/// Of the cells of one group, a scope compiles only one.
std::string group_of(Scope scope, const Cell& cell) {
  const Assignment& assignment = cell.assignment;
  const std::string features = feature_set_of(assignment.target, assignment.version());
  // No GPU at hand runs the block-scaled kernels, so none of them stands for another.
  if (scope == Scope::full || std::ranges::count(cell.kernel.needs, Feature::block_scaled_mma) > 0) {
    return cell.target() + identity_of(cell.kernel);
  }
  if (scope == Scope::distinct) return cat(assignment.version(), features, identity_of(cell.kernel));
  if (gets_every_kernel(assignment))
    return cell.target() + (cell.needs_lowered_limit ? family_of(cell.kernel) : identity_of(cell.kernel));
  return cat(assignment.version(), features, family_of(cell.kernel));
}

}  // namespace

Toolkits::Toolkits(const std::vector<std::string>& names) : store_({.warn = [](std::string_view /*text*/) {}}) {
  for (const std::string& toolkit : names) {
    const auto path = std::filesystem::path(KILN_TOOLKITS_DIR) / toolkit;
    compilers_.push_back(std::make_unique<jit::Compilers>(path, nullptr, store_));
    if (!compilers_.back()->problem().empty()) {
      throw Error(ErrorCode::no_compiler,
                  cat("no working NVRTC is in ", path, "; ./test installs 11.8, 12.8 and 13.0"));
    }
  }
}

std::vector<Assignment> Toolkits::assignments(const std::vector<Profile>& gpus) const {
  std::vector<Assignment> all;
  for (const Profile& gpu : gpus) {
    for (const auto& compilers : compilers_) {
      const auto assignment = compilers->assign({gpu.capability, gpu.capability, 0});
      if (assignment && assignment->target.architecture == gpu.capability) all.push_back(*assignment);
    }
  }
  return all;
}

std::string Cell::target() const {
  return cat(assignment.target.name(), ' ', target::version_name(assignment.version()));
}

std::string Cell::name() const { return cat(jit::name_of(kernel), " (", subject, ")"); }

std::vector<Cell> cells_of(Scope scope, const std::vector<Assignment>& assignments) {
  std::map<int, std::vector<Assignment>> by_architecture;
  for (const Assignment& assignment : assignments)
    by_architecture[assignment.target.architecture].push_back(assignment);

  std::map<std::string, std::vector<Cell>> groups;
  for (const auto& [architecture, its] : by_architecture) {
    // The lowered limits reach the families that are only fallbacks.
    for (Cell& cell : cells_of_architecture(its, scope == Scope::quick)) {
      groups[group_of(scope, cell)].push_back(std::move(cell));
    }
  }
  // By the group's hash, the GPUs, formats and sizes take turns, and a new kernel changes no other group's choice.
  std::vector<Cell> cells;
  cells.reserve(groups.size());
  for (auto& [group, members] : groups) {
    cells.push_back(std::move(members[std::hash<std::string>{}(group) % members.size()]));
  }
  return cells;
}

}  // namespace kiln::matrix
