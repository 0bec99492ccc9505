// On a GPU, each operation of the C interface gives the bits of its C++ twin, with no field at its default.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "api/c_bridge.hpp"
#include "kiln/kiln.hpp"
#include "measure/gpu.hpp"
#include "measure/random.hpp"

// C leaves out the fields that are zero.
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

namespace kiln {
namespace {

using Sizes = std::initializer_list<std::int64_t>;

kiln_tensor c(const Tensor& tensor) {
  kiln_tensor out{tensor.data, std::visit([](auto type) { return static_cast<kiln_type>(type); }, tensor.type)};
  std::ranges::copy(tensor.sizes, out.sizes);
  std::ranges::copy(tensor.strides, out.strides);
  return out;
}

/// A tensor that lasts to the end of the call.
const kiln_tensor* address(const kiln_tensor& tensor) { return &tensor; }

class COperations : public testing::Test {
 protected:
  static constexpr std::size_t kMost = 1 << 14;

  void SetUp() override {
    const Runtime runtime;
    if (runtime.device_count() == 0) GTEST_SKIP() << "there is no GPU";
    gpu = std::make_unique<measure::Gpu>(runtime.device(0));
    handle = std::make_unique<kiln_device>(kiln_device{gpu->device()});
    stream = gpu->stream();
    results = std::make_unique<measure::Array<float>>(*gpu, kMost);
    y = results->data();
  }

  template <class T>
  T* upload(const std::vector<T>& values) {
    const auto array = std::make_shared<measure::Array<T>>(*gpu, values);
    kept_.push_back(array);
    return array->data();
  }
  float* floats() { return upload(measure::random_activations(kMost, kept_.size())); }
  void* random(Format format) { return upload(measure::random_weights({format, kMost / 64, 64}, kept_.size())); }
  Tensor random(Sizes sizes) { return dense(floats(), Format::f32, sizes); }
  Tensor numbers(const std::vector<std::int32_t>& values) {
    return dense(upload(values), Integer::i32, {std::ssize(values)});
  }
  [[nodiscard]] Tensor result(Sizes sizes, std::size_t offset = 0) const {
    return dense(y + offset, Format::f32, sizes);
  }

  /// Runs `twin` after the C call that gave `status`, and compares what they wrote.
  void expect_as(kiln_status status, const std::function<void()>& twin) {
    ASSERT_EQ(status, KILN_OK) << kiln_last_error();
    const std::vector<float> from_c = results->download();
    results->poison();
    twin();
    const std::vector<float> from_cpp = results->download();
    results->poison();
    EXPECT_TRUE(std::ranges::any_of(from_c, [](float value) { return std::isnormal(value); }));
    EXPECT_TRUE(std::ranges::equal(std::as_bytes(std::span(from_c)), std::as_bytes(std::span(from_cpp))));
  }

  [[nodiscard]] const Device& device() const { return gpu->device(); }

  std::unique_ptr<measure::Gpu> gpu;
  std::unique_ptr<kiln_device> handle;
  std::unique_ptr<measure::Array<float>> results;
  Stream stream = nullptr;
  float* y = nullptr;

 private:
  std::vector<std::shared_ptr<void>> kept_;
};

TEST_F(COperations, Launch) {
  const kiln_candidate candidate{.source =
                                     "__global__ void run(float* y, int n) { y[blockIdx.y * 2 + threadIdx.x] = n; }"};
  kiln_kernel* kernel = nullptr;
  ASSERT_EQ(kiln_kernel_create(handle.get(), &candidate, 1, &kernel), KILN_OK);
  const int n = 7;
  const std::array<const void*, 2> values{&y, &n};
  const std::array sizes{sizeof y, sizeof n};
  const kiln_launch launch{.grid = {1, 3}, .block = {2}, .stream = stream};
  expect_as(kiln_kernel_launch(kernel, &launch, values.data(), sizes.data(), 2), [&] {
    device().kernel({.source = candidate.source}).launch({.grid = {1, 3}, .block = 2, .stream = stream}, y, n);
  });
  EXPECT_EQ(kiln_kernel_launch(kernel, &launch, values.data(), sizes.data(), 1), KILN_INVALID_ARGUMENT);
  kiln_kernel_destroy(kernel);
}

TEST_F(COperations, ProductsWithWeights) {
  std::array<kiln_weights*, 3> made{};
  for (std::size_t i = 0; i < made.size(); ++i) {
    const kiln_weights_shape shape{KILN_Q8_0, 64, 256, i < 2 ? 3 : 0};
    const auto bytes = measure::random_weights({Format::q8_0, 64, 256, i < 2 ? 3 : 1}, i);
    ASSERT_EQ(kiln_weights_create(handle.get(), &shape, bytes.data(), bytes.size(), &made[i]), KILN_OK);
    std::vector<std::byte> back(bytes.size());
    ASSERT_EQ(kiln_weights_download(made[i], back.data(), back.size()), KILN_OK);
    EXPECT_TRUE(back == bytes);
  }
  const auto [up, gate, table] = made;
  const float *x = floats(), *bias = floats(), *gate_bias = floats(), *residual = floats();
  const std::int32_t* experts = upload<std::int32_t>({2, 0, 1, 2});
  const kiln_matmul_args args{y,        x,       2, stream, 68, 260, bias, gate, gate_bias, KILN_ACTIVATION_GELU,
                              residual, experts, 2, true};
  expect_as(kiln_matmul(up, &args), [&, &weights = up->weights, &gates = gate->weights] {
    matmul(weights, {y, x, 2, stream, 68, 260, bias, &gates, gate_bias, Activation::gelu, residual, experts, 2, true});
  });
  const Tensor rows = numbers({5, 63});
  expect_as(kiln_get_weight_rows(address(c(result({256, 2}))), table, address(c(rows)), stream),
            [&, &weights = table->weights] {
              get_rows(result({256, 2}), weights, rows, stream);
            });
  for (kiln_weights* weights : made) kiln_weights_destroy(weights);
}

TEST_F(COperations, Attention) {
  const float *q = floats(), *sinks = floats();
  const void *k = random(Format::f16), *v = random(Format::f16), *mask = random(Format::f16);
  const std::int32_t* counts = upload<std::int32_t>({9, 12});
  const kiln_attention_strides y_at{128, 384, 2048}, q_at{256, 768, 4096}, k_at{128, 2048, 4096}, v_at{64, 1024, 2048},
      mask_at{32, 128, 512};
  const auto at = [](const kiln_attention_strides& in) { return AttentionStrides{in.token, in.head, in.sequence}; };
  const kiln_attention_args all{3, 12, 4,        2,      64,    32,    2,     KILN_F16, KILN_F16, y,
                                q, k,  v,        stream, &y_at, &q_at, &k_at, &v_at,    true,     mask,
                                4, 2,  &mask_at, counts, 0.3F,  20,    8,     sinks};
  expect_as(kiln_attention(handle.get(), &all), [&] {
    attention(device(), {{3, 12, 4, 2, 64, 32, 2},
                         y,
                         q,
                         k,
                         v,
                         stream,
                         at(y_at),
                         at(q_at),
                         at(k_at),
                         at(v_at),
                         true,
                         {mask, 4, 2, at(mask_at)},
                         counts,
                         0.3F,
                         20,
                         8,
                         sinks});
  });

  const void* blocks = random(Format::q8_0);
  const kiln_attention_args few{.queries = 1,
                                .keys = 5,
                                .heads = 2,
                                .head_size = 64,
                                .key_format = KILN_Q8_0,
                                .value_format = KILN_Q8_0,
                                .y = y,
                                .q = q,
                                .k = blocks,
                                .v = blocks,
                                .stream = stream};
  expect_as(kiln_attention(handle.get(), &few), [&] {
    attention(device(),
              {{.keys = 5, .heads = 2, .head_size = 64, .key_format = Format::q8_0}, y, q, blocks, blocks, stream});
  });
}

TEST_F(COperations, OperationsOnViews) {
  const Tensor out = result({8, 3}), x = random({8, 3}), other = random({8, 3}), square = random({8, 8});
  const Tensor rows = numbers({2, 0, 1}), sums = result({1, 3}), slots = random({8, 2, 3}), shares = random({2, 3});
  const kiln_tensor c_out = c(out), c_x = c(x), c_other = c(other), c_rows = c(rows);
  const kiln_device* on = handle.get();

  expect_as(kiln_matmul_views(on, &c_out, address(c(square)), &c_x, stream),
            [&] { matmul(device(), out, square, x, stream); });
  const std::array<kiln_step, 2> steps{{{KILN_OP_SCALE, {}, 2, 3}, {KILN_OP_DIVIDE, c_other}}};
  expect_as(kiln_elementwise(on, &c_out, &c_x, steps.data(), steps.size(), stream), [&] {
    elementwise(device(), out, x, {{Op::scale, {}, 2, 3}, {Op::divide, other}}, stream);
  });
  expect_as(kiln_copy(on, &c_out, &c_x, stream), [&] { copy(device(), out, x, stream); });
  expect_as(kiln_get_rows(on, &c_out, &c_x, &c_rows, stream), [&] { get_rows(device(), out, x, rows, stream); });
  expect_as(kiln_set_rows(on, &c_out, &c_x, &c_rows, stream), [&] { set_rows(device(), out, x, rows, stream); });
  expect_as(kiln_add_rows(on, &c_out, &c_x, &c_other, &c_rows, stream),
            [&] { add_rows(device(), out, x, other, rows, stream); });
  expect_as(kiln_sum_rows(on, address(c(sums)), &c_x, stream), [&] { sum_rows(device(), sums, x, stream); });
  expect_as(kiln_combine_experts(on, &c_out, address(c(slots)), address(c(shares)), &c_x, stream),
            [&] { combine_experts(device(), out, slots, shares, x, stream); });
  expect_as(kiln_combine_experts(on, &c_out, address(c(slots)), address(c(shares)), nullptr, stream),
            [&] { combine_experts(device(), out, slots, shares, {}, stream); });
}

TEST_F(COperations, NormAndSoftmax) {
  const Tensor out = result({8, 3, 2}), sum = result({8, 3, 2}, 64), x = random({8, 3, 2}), more = random({8, 3, 2});
  const Tensor weight = random({8}), bias = random({8}), sinks = random({2});
  const kiln_norm_args norm{c(out), c(x), c(more), c(sum), c(weight), c(bias), 0.1F, true, stream};
  expect_as(kiln_normalize(handle.get(), &norm), [&] {
    normalize(device(), {out, x, more, sum, weight, bias, 0.1F, true, stream});
  });
  for (const float scale : {0.0F, 0.5F}) {
    const kiln_softmax_args args{c(out), c(x), c(more), c(sinks), scale, 4, stream};
    expect_as(kiln_softmax(handle.get(), &args), [&] {
      softmax(device(), {out, x, more, sinks, scale == 0 ? 1 : scale, 4, stream});
    });
  }
}

TEST_F(COperations, Rope) {
  const Tensor q = result({32, 2, 3}), v = result({32, 2, 4}, 256), x = random({32, 2, 3}), weight = random({32});
  const Tensor positions = numbers({5, 600, 70}), slots = numbers({3, 0, 1}), factors = random({8});
  const std::array<kiln_rope_part, 2> parts{{{c(q), c(x), c(weight)}, {c(v), c(x), {}, c(slots), true}}};
  const kiln_rope_args all{parts.data(), 2,    c(positions), 16,  8, true, 500,  c(factors),
                           0.5F,         1.5F, 0.7F,         256, 8, 2,    0.1F, stream};
  expect_as(kiln_rope(handle.get(), &all), [&] {
    rope(device(), {{{q, x, weight}, {v, x, {}, slots, false}},
                    positions,
                    16,
                    8,
                    true,
                    500,
                    factors,
                    0.5F,
                    1.5F,
                    0.7F,
                    256,
                    8,
                    2,
                    0.1F,
                    stream});
  });
  const kiln_rope_args few{.parts = parts.data(), .part_count = 1, .positions = c(positions), .stream = stream};
  expect_as(kiln_rope(handle.get(), &few), [&] {
    rope(device(), {.parts = {{q, x, weight}}, .positions = positions, .norm_epsilon = 0, .stream = stream});
  });
}

TEST_F(COperations, ChoiceOfExperts) {
  const Tensor experts = dense(y + 64, Integer::i32, {2, 3}), shares = result({2, 3});
  const Tensor logits = random({8, 3}), bias = random({8});
  const kiln_routing_args all{c(experts), c(shares), c(logits), c(bias), KILN_SCORING_SIGMOID, true, 1.5F, 3, stream};
  expect_as(kiln_select_experts(handle.get(), &all), [&] {
    select_experts(device(), {experts, shares, logits, bias, Scoring::sigmoid, true, 1.5F, 3, stream});
  });
  const kiln_routing_args few{.experts = c(experts), .weights = c(shares), .logits = c(logits), .stream = stream};
  expect_as(kiln_select_experts(handle.get(), &few), [&] {
    select_experts(device(), {.experts = experts, .weights = shares, .logits = logits, .stream = stream});
  });
}

}  // namespace
}  // namespace kiln
