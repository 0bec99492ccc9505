#include "ops/general.hpp"

#include <algorithm>

#include "formats/table.hpp"
#include "jit/builtin_kernel.hpp"
#include "jit/embedded.hpp"
#include "target/features.hpp"

namespace kiln::ops {
namespace {

using text::cat;

struct Declaration {
  std::string_view file, name, entry;

  [[nodiscard]] jit::Problem problem() const {
    const std::string_view folder = file.substr(0, file.find('/'));
    return std::ranges::count(optional_families, folder) > 0 ? family_problem(folder) : general_problem();
  }

  [[nodiscard]] jit::Ladder ladder() const {
    return only_rung(std::string(name), view_kernel({file}, std::string(entry)), problem());
  }
};

/// Returns the next string literal, and drops all of the text up to its end.
std::string_view take_literal(std::string_view& text) {
  const std::size_t begin = text.find('"') + 1, end = text.find('"', begin);
  const std::string_view literal = text.substr(begin, end - begin);
  text.remove_prefix(end + 1);
  return literal;
}

std::vector<Declaration> find_declarations() {
  constexpr std::string_view mark = "\nconstexpr GeneralKernel ";
  std::vector<Declaration> all;
  for (const jit::EmbeddedFile& file : jit::embedded_files()) {
    std::string_view rest = file.text;
    for (std::size_t at = 0; (at = rest.find(mark)) != std::string_view::npos;) {
      rest.remove_prefix(at);
      const std::string_view name = take_literal(rest);
      all.push_back({file.name, name, take_literal(rest)});
    }
  }
  return all;
}

/// Never destroyed, since a warm-up may still ask while the program exits.
const std::vector<Declaration>& declarations() {
  static const auto* const all = new std::vector(find_declarations());
  return *all;
}

}  // namespace

jit::Ladder GeneralKey::ladder(const Profile& /*profile*/) const {
  for (const Declaration& declaration : declarations()) {
    if (declaration.entry == entry) return declaration.ladder();
  }
  throw Error(ErrorCode::invalid_argument, cat("no file of kernels-src declares the GeneralKernel ", entry));
}

std::vector<jit::Ladder> general_ladders(const jit::Problem& problem) {
  std::vector<jit::Ladder> ladders;
  for (const Declaration& declaration : declarations()) {
    if (declaration.problem() == problem) ladders.push_back(declaration.ladder());
  }
  return ladders;
}

Candidate view_kernel(std::initializer_list<std::string_view> headers, std::string entry,
                      std::string_view definitions) {
  return jit::builtin_kernel({}, headers, std::move(entry), cat("using namespace kiln::gpu::view;\n", definitions));
}

Candidate format_kernel(std::string_view header, std::string_view function, Format format, std::string_view further) {
  const quant::FormatInfo& info = quant::info_of(format);
  return view_kernel({info.header, header}, cat(function, "<", info.type, further, ">"));
}

std::vector<Feature> mma_needs(const Profile& profile) {
  std::vector<Feature> needs{Feature::mma_k8};
  for (const Feature better : {Feature::mma_k16, Feature::cp_async}) {
    if (target::why_absent(better, profile).empty()) needs.push_back(better);
  }
  return needs;
}

jit::Ladder only_rung(const std::string& name, Candidate kernel, jit::Problem problem) {
  return {.subject = name, .rungs = {{.name = name, .kernels = {std::move(kernel)}}}, .problem = std::move(problem)};
}

}  // namespace kiln::ops
