#include "ops/tensors.hpp"

#include <bit>
#include <cmath>
#include <cstring>

#include "measure/random.hpp"
#include "ops/tensor.hpp"

namespace kiln::test {
namespace {

constexpr std::byte kPoison{0xFF};

std::size_t count_of(const Index& sizes) { return sizes[0] * sizes[1] * sizes[2] * sizes[3]; }

std::uint64_t encode(Type type, double value) {
  if (std::holds_alternative<Integer>(type)) return static_cast<std::int64_t>(value);
  const auto single = static_cast<float>(value);
  if (type == Type(Format::f16)) return measure::to_f16(single);
  return std::bit_cast<std::uint32_t>(single) >> (type == Type(Format::bf16) ? 16 : 0);
}

const Runtime& shared_runtime() {
  static const Runtime runtime;
  return runtime;
}

}  // namespace

void each_index(const Index& sizes, const std::function<void(const Index&)>& visit) {
  Index i{};
  for (i[3] = 0; i[3] < sizes[3]; ++i[3]) {
    for (i[2] = 0; i[2] < sizes[2]; ++i[2]) {
      for (i[1] = 0; i[1] < sizes[1]; ++i[1]) {
        for (i[0] = 0; i[0] < sizes[0]; ++i[0]) visit(i);
      }
    }
  }
}

Mirror::Mirror(const measure::Gpu* gpu, Type type, Index sizes, Layout layout) : tensor_{nullptr, type, sizes, {}} {
  const std::int64_t block = ops::block_bytes(type);
  const std::int64_t gap = layout == Layout::permuted ? 16 : layout == Layout::unaligned ? 1 : 0;
  std::array order{0, 1, 2, 3};
  if (layout == Layout::permuted) order = {0, 2, 1, 3};
  if (layout == Layout::transposed) order = {1, 0, 2, 3};
  std::int64_t stride = block;
  for (const int d : order) {
    tensor_.strides[d] = stride;
    stride *= d == 0 ? sizes[0] / ops::block_length(type) + gap : sizes[d];
  }
  start_ = gap * block;
  bytes_ = start_ + stride;
  static std::uintptr_t made_up = 0;
  tensor_.data =
      (gpu != nullptr ? memory_.emplace(*gpu, bytes_).data() : reinterpret_cast<std::byte*>(++made_up << 32U)) + start_;
  values_.assign(count_of(sizes), NAN);
}

void Mirror::each_block(const std::function<void(std::size_t, std::size_t)>& visit) const {
  const Index& strides = tensor_.strides;
  const int bytes = ops::block_bytes(tensor_.type);
  Index blocks = sizes();
  blocks[0] /= ops::block_length(tensor_.type);
  std::size_t dense = 0;
  each_index(blocks, [&](const Index& i) {
    visit(dense, start_ + i[0] * strides[0] + i[1] * strides[1] + i[2] * strides[2] + i[3] * strides[3]);
    dense += bytes;
  });
}

void Mirror::decode(const std::vector<std::byte>& dense) {
  if (const auto* format = std::get_if<Format>(&tensor_.type)) {
    std::vector<float> singles(values_.size());
    kiln::decode(*format, dense, singles);
    values_.assign(singles.begin(), singles.end());
    return;
  }
  const int bytes = ops::block_bytes(tensor_.type);
  for (std::size_t i = 0; i < values_.size(); ++i) {
    std::int64_t value = 0;
    std::memcpy(&value, &dense[i * bytes], bytes);
    values_[i] = static_cast<double>(bytes == 4 ? static_cast<std::int32_t>(value) : value);
  }
}

void Mirror::assign(const std::vector<std::byte>& dense) {
  const int block = ops::block_bytes(tensor_.type);
  std::vector<std::byte> placed(bytes_, kPoison);
  each_block([&](std::size_t from, std::size_t to) { std::memcpy(&placed[to], &dense[from], block); });
  if (memory_) memory_->upload(placed);
  decode(dense);
}

Mirror& Mirror::fill(const std::function<double(const Index&)>& value) {
  const int bytes = ops::block_bytes(tensor_.type);
  std::vector<std::byte> dense(values_.size() * bytes);
  std::byte* next = dense.data();
  each_index(sizes(), [&](const Index& index) {
    const std::uint64_t bits = encode(tensor_.type, value(index));
    std::memcpy(next, &bits, bytes);
    next += bytes;
  });
  assign(dense);
  return *this;
}

Mirror& Mirror::randomize(std::uint64_t seed, double rms) {
  if (ops::is_quantized(tensor_)) {
    assign(measure::random_weights({std::get<Format>(tensor_.type), sizes()[1], sizes()[0], sizes()[2] * sizes()[3]},
                                   seed));
    return *this;
  }
  const std::vector<float> values = measure::random_activations(values_.size(), seed);
  return fill([rms, next = values.data()](const Index&) mutable { return *next++ * rms; });
}

double Mirror::operator()(const Index& index) const {
  const std::int64_t* n = sizes().data();
  const std::int64_t* i = index.data();
  return values_[i[0] % n[0] + n[0] * (i[1] % n[1] + n[1] * (i[2] % n[2] + n[2] * (i[3] % n[3])))];
}

std::vector<std::byte> Mirror::fetch() {
  const int block = ops::block_bytes(tensor_.type);
  std::vector<std::byte> placed = memory_->download();
  std::vector<std::byte> dense(values_.size() / ops::block_length(tensor_.type) * block);
  each_block([&](std::size_t to, std::size_t from) {
    std::memcpy(&dense[to], &placed[from], block);
    std::memset(&placed[from], static_cast<int>(kPoison), block);
  });
  EXPECT_TRUE(placed == std::vector(placed.size(), kPoison)) << "a write outside " << ops::describe(tensor_);
  decode(dense);
  return dense;
}

testing::AssertionResult Mirror::is(const std::function<double(const Index&)>& expected, double error) {
  fetch();
  const bool half = ops::is(tensor_, Format::f16);
  const double rounding = half ? 0x1p-11 : ops::is(tensor_, Format::bf16) ? 0x1p-8 : 0;
  auto failure = testing::AssertionFailure();
  int wrong = 0;
  const double* next = values_.data();
  each_index(sizes(), [&](const Index& i) {
    const double got = *next++;
    const double want = expected(i);
    const double allowed = error * (1 + std::abs(want)) + rounding * std::abs(want) + (half ? 0x1p-25 : 0);
    if (got == want || (std::isnan(got) && std::isnan(want))) return;
    if (std::isfinite(want) && std::abs(got - want) <= allowed) return;
    if (++wrong <= 3) failure << testing::PrintToString(i) << " is " << got << ", not " << want << "; ";
  });
  return wrong == 0 ? testing::AssertionSuccess() : failure << wrong << " wrong in " << ops::describe(tensor_);
}

void OnGpu::SetUp() {
  if (shared_runtime().device_count() == 0) GTEST_SKIP() << "no GPU";
  gpu_.emplace(shared_runtime().device(0));
}

Device profile_only() { return shared_runtime().target("sm_90"); }

Tensor imagined(Type type, std::initializer_list<std::int64_t> sizes) {
  alignas(16) static std::byte never_read;
  return dense(&never_read, type, sizes);
}

}  // namespace kiln::test
