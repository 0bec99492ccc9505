// The harness that tests every operation. A case builds one operation, and says in f64 what it must give. With a GPU,
// each case runs in each layout of poisoned memory, on generated kernels and on the general ones alone. Without one, it
// is planned, and what it generates is compiled.
#pragma once

#include <deque>
#include <string>

#include "ops/operation.hpp"
#include "ops/tensors.hpp"

namespace kiln::test {

using Expected = std::function<double(const Index&)>;

/// What a case works with. Its tensors last as long as this does.
class Trial {
 public:
  Trial(const measure::Gpu* gpu, Layout layout) : gpu_(gpu), layout_(layout) {}

  /// In the trial's layout, unless they name their own.
  const Mirror& random(Type type, const Index& sizes, std::optional<Layout> layout = {}, double rms = 1) {
    return blank(type, sizes, layout).randomize(tensors_.size(), rms);
  }
  Mirror& blank(Type type, const Index& sizes, std::optional<Layout> layout = {}) {
    return tensors_.emplace_back(gpu_, type, sizes, layout.value_or(layout_));
  }

  /// Each element may be off by `error` * (1 + |expected|), and by its type's rounding.
  void expect(const Mirror& result, Expected expected, double error = 2e-6) {
    expectations_.push_back({result, std::move(expected), error});
  }

  /// After the operation has run.
  void check_results();

 private:
  struct Expectation {
    Mirror result;
    Expected expected;
    double error;
  };

  const measure::Gpu* gpu_;
  Layout layout_;
  std::deque<Mirror> tensors_;
  std::vector<Expectation> expectations_;
};

struct Case {
  std::string name;
  std::function<ops::Operation(Trial&)> build;
};

/// A family's file lists its cases with INSTANTIATE_TEST_SUITE_P(Family, Operations, ValuesIn(cases), name_of).
class Operations : public testing::TestWithParam<Case> {};
inline std::string name_of(const testing::TestParamInfo<Case>& info) { return info.param.name; }
inline void PrintTo(const Case& tested, std::ostream* out) { *out << tested.name; }

/// The sum of term(0) to term(count - 1).
inline double sum_of(std::int64_t count, const std::function<double(std::int64_t)>& term) {
  double sum = 0;
  for (std::int64_t i = 0; i < count; ++i) sum += term(i);
  return sum;
}

}  // namespace kiln::test
