// The compile matrix: do the built-in kernels assemble, with just the spills on record, for every GPU and compiler?
#include <getopt.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <fstream>
#include <map>
#include <random>
#include <thread>

#include "matrix/program/assemble.hpp"
#include "matrix/program/spills.hpp"
#include "platform/text.hpp"

namespace kiln::matrix {
namespace {

using text::cat;

constexpr const char* kUsage = R"(usage: compile_matrix SCOPE [OPTION...]
  quick      each kernel family for each feature set and compiler, and each kernel for two targets
  distinct   each kernel for each feature set and compiler
  full       each kernel for each GPU and compiler

  --jobs N         default: all cores
  --target LIST    such as 86,120; default: all
  --compiler LIST  versions in build/toolkits, or absolute paths; default: 11.8,12.8,13.0
  --kernel TEXT    only those whose name holds this
  --sample N       only N of them, drawn with a fixed seed
  --table FILE     each kernel's registers, spills and CPU time, separated by tabs
  --record         writes what these kernels spill into tests/matrix/spills.tsv)";

struct Arguments {
  Scope scope = Scope::quick;
  int jobs = static_cast<int>(std::max(std::thread::hardware_concurrency(), 1U));
  std::string targets = "all";
  std::string compilers = "11.8,12.8,13.0";
  std::string kernel;
  std::size_t sample = SIZE_MAX;
  std::string table;
  bool record = false;
};

int count_of(std::string_view value) {
  const int count = text::parse_number<int>(value).value_or(0);
  if (count < 1) throw Error(ErrorCode::invalid_argument, cat("'", value, "' is no count; give a number from 1 on"));
  return count;
}

Arguments parse(int argc, char** argv) {
  const std::array<option, 8> options{{{"jobs", required_argument, nullptr, 'j'},
                                       {"target", required_argument, nullptr, 't'},
                                       {"compiler", required_argument, nullptr, 'c'},
                                       {"kernel", required_argument, nullptr, 'k'},
                                       {"sample", required_argument, nullptr, 's'},
                                       {"table", required_argument, nullptr, 'o'},
                                       {"record", no_argument, nullptr, 'r'},
                                       {}}};
  Arguments arguments;
  for (int letter = 0; (letter = getopt_long(argc, argv, "j:", options.data(), nullptr)) != -1;) {
    if (letter == 'j') arguments.jobs = count_of(optarg);
    if (letter == 't') arguments.targets = optarg;
    if (letter == 'c') arguments.compilers = optarg;
    if (letter == 'k') arguments.kernel = text::lower(optarg);
    if (letter == 's') arguments.sample = count_of(optarg);
    if (letter == 'o') arguments.table = optarg;
    if (letter == 'r') arguments.record = true;
    if (letter == '?') throw Error(ErrorCode::invalid_argument, kUsage);
  }
  const std::map<std::string, Scope> scopes{
      {"quick", Scope::quick}, {"distinct", Scope::distinct}, {"full", Scope::full}};
  if (optind + 1 != argc || !scopes.contains(argv[optind])) throw Error(ErrorCode::invalid_argument, kUsage);
  arguments.scope = scopes.at(argv[optind]);
  return arguments;
}

struct Row {
  const Cell* cell;
  std::optional<Usage> usage;

  [[nodiscard]] double seconds() const { return usage.value_or(Usage{}).cpu_seconds; }
  [[nodiscard]] int spilled_bytes() const { return usage.value_or(Usage{}).spilled_bytes; }
  [[nodiscard]] std::string text() const {
    const std::string figures =
        usage ? cat(usage->registers, '\t', usage->spilled_bytes, '\t', static_cast<int>(1000 * seconds())) : "-\t-\t-";
    return cat(cell->target(), '\t', figures, '\t', cell->name(), '\n');
  }
};

constexpr const char* kHeading = "target\tregisters\tspilled bytes\tCPU ms\tkernel\n";

/// Counts the rows that meet a condition, and shows the first few.
template <class Condition>
std::size_t show(const std::vector<Row>& rows, const char* title, const Condition& condition) {
  constexpr std::size_t most_shown = 12;
  std::size_t count = 0;
  std::string shown;
  for (const Row& row : rows) {
    if (condition(row) && ++count <= most_shown) shown += row.text();
  }
  std::printf("%s: %zu\n%s%s", title, count, count > 0 ? kHeading : "", shown.c_str());
  return count;
}

/// Returns whether all is well. Time depends on the machine, so it is only reported.
bool summarise(std::vector<Row> rows, const Spills& spills) {
  constexpr double slow_seconds = 3;
  double seconds = 0;
  for (const Row& row : rows) seconds += row.seconds();
  std::ranges::stable_sort(rows, std::greater{}, &Row::seconds);
  std::printf("%.0f CPU-seconds, and %.1f for the slowest\n", seconds, rows.front().seconds());
  show(rows, "over 3 s", [](const Row& row) { return row.seconds() > slow_seconds; });
  std::ranges::stable_sort(rows, std::greater{}, &Row::spilled_bytes);
  show(rows, "spilled", [](const Row& row) { return row.spilled_bytes() > 0; });
  const std::size_t spilled =
      show(rows, "differ from the record of spills (if that is meant, pass --record)",
           [&](const Row& row) { return row.usage && row.spilled_bytes() != spills.of(*row.cell); });
  const std::size_t failed = show(rows, "failed", [](const Row& row) { return !row.usage; });
  return spilled + failed == 0;
}

int run(const Arguments& arguments) {
  const auto names = text::split(arguments.compilers, ',');
  const Toolkits toolkits({names.begin(), names.end()});
  std::vector<Cell> cells = cells_of(arguments.scope, toolkits.assignments(parse_targets(arguments.targets)));
  std::erase_if(cells,
                [&](const Cell& cell) { return text::lower(cell.name()).find(arguments.kernel) == std::string::npos; });
  if (cells.empty()) throw Error(ErrorCode::invalid_argument, "no kernel is of that target, compiler and name");

  const std::size_t all = cells.size();
  if (arguments.sample < all) {
    std::ranges::shuffle(cells, std::mt19937(1));
    cells.erase(cells.begin() + static_cast<std::ptrdiff_t>(arguments.sample), cells.end());
  }
  std::ranges::stable_sort(cells, {}, [](const Cell& cell) {
    return std::pair(cell.assignment.target.architecture, cell.assignment.version());
  });
  std::ofstream table;
  const auto check_table = [&] {
    if (!table) throw Error(ErrorCode::bad_file, cat("cannot write ", arguments.table));
  };
  if (!arguments.table.empty()) table.open(arguments.table);
  check_table();
  std::printf("compiling %zu of %zu kernels, %d at a time\n", cells.size(), all, arguments.jobs);

  Spills spills(KILN_SPILLS_FILE);
  const auto usages = assemble_all(cells, arguments.jobs);
  std::vector<Row> rows(cells.size());
  for (std::size_t i = 0; i < cells.size(); ++i) rows[i] = {&cells[i], usages[i]};
  if (arguments.record) {
    for (const Row& row : rows) {
      if (row.usage) spills.set(*row.cell, row.spilled_bytes());
    }
    spills.save();
  }
  const bool passed = summarise(rows, spills);
  if (table.is_open()) {
    table << kHeading;
    for (const Row& row : rows) table << row.text();
    table.close();
    check_table();
  }
  return passed ? 0 : 1;
}

}  // namespace
}  // namespace kiln::matrix

int main(int argc, char** argv) {
  try {
    return kiln::matrix::run(kiln::matrix::parse(argc, argv));
  } catch (const kiln::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return error.code() == kiln::ErrorCode::no_compiler ? 3 : 2;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 2;
  }
}
