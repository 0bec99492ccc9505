#include "matrix/program/assemble.hpp"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <ctime>
#include <span>
#include <system_error>

#include "jit/compile.hpp"
#include "platform/text.hpp"

namespace kiln::matrix {
namespace {

using text::cat;

/// The largest number that stands before these words; -1 if they never occur.
int largest_before(std::string_view log, std::string_view words) {
  int largest = -1;
  for (auto end = log.find(words); end != std::string_view::npos; end = log.find(words, end + 1)) {
    const auto begin = log.find_last_not_of("0123456789", end - 1) + 1;
    largest = std::max(largest, text::parse_number<int>(log.substr(begin, end - begin)).value_or(-1));
  }
  return largest;
}

/// An array that forked processes share.
template <class T>
class SharedArray {
 public:
  explicit SharedArray(std::size_t count) {
    void* memory = mmap(nullptr, count * sizeof(T), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) throw std::system_error(errno, std::generic_category(), "cannot map the results");
    items = {static_cast<T*>(memory), count};
    std::ranges::uninitialized_value_construct(items);
  }
  SharedArray(const SharedArray&) = delete;
  SharedArray& operator=(const SharedArray&) = delete;
  ~SharedArray() { munmap(items.data(), items.size_bytes()); }

  std::span<T> items;
};

[[noreturn]] void work(const std::vector<Cell>& cells, std::atomic<std::size_t>& next,
                       std::span<std::optional<Usage>> results) {
  for (std::size_t index = next++; index < cells.size(); index = next++) {
    try {
      results[index] = assemble(cells[index]);
    } catch (const std::exception& error) {
      std::fprintf(stderr, "%.1000s\n", error.what());
    }
  }
  _exit(0);
}

}  // namespace

Usage assemble(const Cell& cell) {
  Candidate kernel = cell.kernel;
  kernel.options.emplace_back("--ptxas-options=-v");
  std::string said;
  jit::Log log(LogLevel::debug, [&](LogLevel /*level*/, std::string_view text) { said += text; });

  jit::Workspace workspace;
  const std::clock_t start = std::clock();
  jit::compile(jit::Request(kernel, true, cell.assignment.target.architecture, true), cell.assignment, log, workspace);
  const double seconds = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;

  const int registers = largest_before(said, " registers");
  const int stores = largest_before(said, " bytes spill stores");
  const int loads = largest_before(said, " bytes spill loads");
  if (std::min({registers, stores, loads}) < 0) {
    throw Error(ErrorCode::compile_failed, cat("the assembler gave no figures for ", cell.name(), ":\n", said));
  }
  return {registers, stores + loads, seconds};
}

// In processes, since some of NVRTC's stages hold a lock, and so that a compiler's crash names its kernel.
std::vector<std::optional<Usage>> assemble_all(const std::vector<Cell>& cells, int jobs) {
  if (cells.empty()) return {};
  const SharedArray<std::optional<Usage>> results(cells.size());
  const SharedArray<std::atomic<std::size_t>> next(1);
  std::vector<pid_t> workers;
  std::fflush(nullptr);
  for (int job = 0; job < jobs; ++job) {
    const pid_t worker = fork();
    if (worker == 0) work(cells, next.items[0], results.items);
    if (worker > 0) {
      workers.push_back(worker);
    } else {
      std::perror("cannot start a worker");
    }
  }
  for (const pid_t worker : workers) waitpid(worker, nullptr, 0);
  return {results.items.begin(), results.items.end()};
}

}  // namespace kiln::matrix
