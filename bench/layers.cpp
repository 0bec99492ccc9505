// Times the operations of a layer, and products of views, against the speed of memory.
//   bench_layers [operations] [chains] [products]
#include <cstdio>
#include <functional>
#include <numeric>
#include <set>
#include <string>

#include "kiln/layers.hpp"
#include "measure/random.hpp"
#include "measure/timing.hpp"
#include "ops/matmul/launch.hpp"
#include "ops/matmul/plan.hpp"

namespace {

using namespace kiln;
using std::int64_t;
using text::cat;

/// Hands out tensors of random values from a pool, so that no link of a chain finds its operands in the L2 cache.
class Pool {
 public:
  explicit Pool(const measure::Gpu& gpu) : memory_(gpu, kBytes / sizeof(float)) {
    const measure::Array<float> values(gpu, measure::random_activations(kPattern, 1));
    // The low half of each float is cleared, so the same bytes are also finite as f16 and as blocks' scales.
    const measure::Array<std::uint16_t> halves(gpu, kPattern);
    const Tensor rounded = dense(halves.data(), Format::bf16, {kPattern});
    copy(gpu.device(), rounded, dense(values.data(), Format::f32, {kPattern}), gpu.stream());
    const Tensor all = dense(memory_.data(), Format::f32, {kPattern, kBytes / sizeof(float) / kPattern});
    elementwise(gpu.device(), all, rounded, {}, gpu.stream());
    gpu.synchronize();
  }

  /// Inputs come from the first half of the pool and results go to the second.
  Tensor input(Type type, std::initializer_list<int64_t> sizes) { return take(0, type, sizes); }
  Tensor result(Type type, std::initializer_list<int64_t> sizes) { return take(1, type, sizes); }
  [[nodiscard]] int64_t taken() const { return taken_; }

 private:
  static constexpr int64_t kPattern = 1 << 20;
  static constexpr int64_t kBytes = int64_t{3} << 30;

  Tensor take(int half, Type type, std::initializer_list<int64_t> sizes) {
    Tensor tensor = dense(nullptr, type, sizes);
    const int64_t bytes = tensor.sizes[3] * tensor.strides[3];
    if (next_[half] + bytes > kBytes / 2) next_[half] = 0;
    tensor.data = reinterpret_cast<std::byte*>(memory_.data()) + half * kBytes / 2 + next_[half];
    next_[half] += (bytes + 255) / 256 * 256;
    taken_ += bytes;
    return tensor;
  }

  measure::Array<float> memory_;
  int64_t next_[2] = {};
  int64_t taken_ = 0;
};

class Bench {
 public:
  explicit Bench(const Device& device) : gpu_(device), pool_(gpu_), device_(device), stream_(gpu_.stream()) {
    std::printf("%s; a kernel that only reads: %.2f TB/s\n", device.profile().name.c_str(), read_terabytes_);
  }

  void operations() {
    std::printf("\n%-44s %10s %22s\n", "Llama-3-8B's sizes", "1 token", "4096 tokens");
    norms_and_activations();
    attention_steps();
    rows_and_experts();
  }

  /// The kinds of shape in llama.cpp's op test, grown along their last dimension to 256 MiB. Only those run
  /// whose names contain `only`.
  void chains(const std::string& only) {
    only_ = only;
    std::printf("\n%-60s %6s %6s\n", "share of the memory's speed", "f32", "f16");
    repeated({4096, 16, 16}, {1, 1, 1});
    for (const Shape times : {Shape{1, 1, 1}, {2, 1, 1}, {1, 2, 1}, {2, 2, 2}}) repeated({10, 5, 4}, times);
    repeated({1, 1, 1280}, {16, 16, 1}, false);
    repeated({1, 1, 640}, {32, 32, 1}, false);
    repeated({1280, 1, 1}, {1, 16, 16}, false);
    repeated({1, 1, 1}, {5, 7, 11}, false);
    repeated({5, 7, 11}, {1, 1, 1}, false);
    for (const Shape shape : {Shape{10, 5, 4}, {256, 64, 32}}) {
      for (const Order order : {Order{0, 2, 1}, {1, 0, 2}, {1, 2, 0}, {2, 1, 0}}) permuted(shape, order);
    }
    for (const Shape shape : {Shape{4096, 4096, 1}, {2053, 1021, 3}, {3, 65536, 1}, {65536, 3, 1}})
      permuted(shape, {1, 0, 2});
    for (const Shape shape :
         {Shape{64, 64, 1024}, {65, 33, 1000}, {7, 5, 33}, {10, 10, 10}, {2, 8193, 512}, {16, 2048, 33}})
      permuted(shape, {2, 1, 0}, false);
    for (const Shape shape : {Shape{64, 1024, 64}, {65, 1000, 33}, {65, 64, 3}}) permuted(shape, {1, 2, 0}, false);
    for (const Shape shape : {Shape{1000, 65, 33}, {4, 9, 65}}) permuted(shape, {0, 2, 1}, false);
    for (const Shape shape :
         {Shape{1024, 768, 1}, {19, 2805, 1}, {13, 49920, 1}, {2, 256, 3}, {256, 4, 3}, {2097121, 2, 1}})
      permuted(shape, {1, 0, 2}, false);
    for (const int64_t length : {5, 128, 4097}) {
      chain(cat("SwiGLU of the halves of rows of 2 x ", length), {length, 7, 11}, [&](const Tensor& y) {
        const Tensor both = pool_.input(y.type, {2 * length, 7, 11, y.sizes[3]});
        const Tensor gate = ops::sliced(both, 0, 0, length), up = ops::sliced(both, 0, length, length);
        elementwise(device_, y, gate, {{Op::silu}, {Op::multiply, up}}, stream_);
      });
    }
    for (const Op op : {Op::gelu, Op::gelu_erf, Op::tanh}) {
      chain(op == Op::gelu   ? "GELU"
            : op == Op::tanh ? "tanh"
                             : "GELU with erf",
            {4096, 16, 16}, [&](const Tensor& y) { elementwise(device_, y, like(y), {{op}}, stream_); });
    }
    chain("a division", {4096, 16, 16}, [&](const Tensor& y) {
      elementwise(device_, y, like(y), {{Op::divide, like(y)}}, stream_);
    });
    chain("eight steps with four operands", {4096, 16, 16}, [&](const Tensor& y) {
      std::vector<Step> steps;
      for (const Op op : {Op::add, Op::multiply, Op::subtract, Op::multiply})
        steps.insert(steps.end(), {{op, like(y)}, {Op::silu}});
      elementwise(device_, y, like(y), steps, stream_);
    });
  }

  void products() {
    std::printf("\n%-44s %9s %6s %7s   us of each ladder: 1, few, small, large\n", "products", "us", "TB/s", "TFLOP/s");
    for (const Format format : {Format::f16, Format::q8_0, Format::q4_0}) {
      product("keys by queries", format, {128, 32768, 8}, 1, 32);
    }
    product("keys by queries", Format::f16, {128, 4096, 8}, 1, 32);
    for (const int64_t tokens : {4, 16, 512}) product("keys by queries", Format::f16, {128, 4096, 8}, tokens, 32);
    product("values by shares", Format::f16, {32768, 128, 8}, 1, 32);
    for (const int64_t tokens : {1, 4, 16, 512}) product("values by shares", Format::f16, {4096, 128, 8}, tokens, 32);
    for (const int64_t tokens : {1, 4, 8, 32, 128, 512}) product("a matrix", Format::f16, {4096, 14336, 1}, tokens, 1);
    for (const int64_t tokens : {1, 512}) product("a matrix", Format::q4_k, {4096, 14336, 1}, tokens, 1);
  }

 private:
  struct Time {
    double microseconds, terabytes_a_second;
  };

  Time time(const std::function<void()>& link) {
    const int64_t before = pool_.taken();
    link();
    const int64_t bytes = pool_.taken() - before;
    const int links = std::min(measure::rotation_length(bytes), 128);
    const double microseconds = measure::time_chain(gpu_, links, [&](int /*link*/) { link(); });
    return {microseconds, static_cast<double>(bytes) / microseconds / 1e6};
  }

  void operation(const char* name, const std::function<void(int64_t tokens)>& link) {
    const Time one = time([&] { link(1); });
    const Time many = time([&] { link(kTokens); });
    std::printf("%-44s %7.2f us %9.1f us %5.2f TB/s\n", name, one.microseconds, many.microseconds,
                many.terabytes_a_second);
  }

  Tensor in(std::initializer_list<int64_t> sizes) { return pool_.input(Format::f32, sizes); }
  Tensor out(std::initializer_list<int64_t> sizes) { return pool_.result(Format::f32, sizes); }
  Tensor counting(int64_t count) { return dense(numbers_.data(), Integer::i32, {count}); }

  using Shape = std::array<int64_t, 3>;
  using Order = std::array<int, 3>;

  Tensor like(const Tensor& t) { return pool_.input(t.type, {t.sizes[0], t.sizes[1], t.sizes[2], t.sizes[3]}); }

  void chain(const std::string& name, const Shape& shape, const std::function<void(const Tensor& y)>& link) {
    if (name.find(only_) == std::string::npos) return;
    std::printf("%-60s", name.c_str());
    for (const Format type : {Format::f32, Format::f16}) {
      const int64_t outer = (256 << 20) / (ops::block_bytes(type) * shape[0] * shape[1] * shape[2]) / 8 * 8;
      const Time taken = time([&] {
        link(pool_.result(type, {shape[0], shape[1], shape[2], std::max<int64_t>(outer, 4)}));
      });
      std::printf(" %5.0f%%", 100 * taken.terabytes_a_second / read_terabytes_);
    }
    std::printf("\n");
  }

  /// The operand has the last dimension too, or repeats along it.
  void repeated(const Shape& part, const Shape& times, bool is_large = true) {
    const std::string name =
        cat("add of ", text::join(part, " x "), is_large ? " x n" : "", ", repeated ", text::join(times, " x "));
    chain(name, {part[0] * times[0], part[1] * times[1], part[2] * times[2]}, [&](const Tensor& y) {
      const Tensor operand = pool_.input(y.type, {part[0], part[1], part[2], is_large ? y.sizes[3] : 1});
      elementwise(device_, y, like(y), {{Op::add, operand}}, stream_);
    });
  }

  /// The operand's dimensions lie in memory in this order.
  void permuted(const Shape& shape, const Order& order, bool adds = true) {
    chain(cat(adds ? "add of " : "copy of ", text::join(shape, " x "), " x n, in the order ", text::join(order, " ")),
          shape, [&](const Tensor& y) {
            Tensor operand = like(y);
            int64_t stride = operand.strides[0];
            for (const int d : order) operand.strides.at(d) = std::exchange(stride, stride * shape.at(d));
            if (!adds) return copy(device_, y, operand, stream_);
            elementwise(device_, y, like(y), {{Op::add, operand}}, stream_);
          });
  }

  void norms_and_activations() {
    operation("RMS norm, weight", [&](int64_t n) {
      normalize(device_, {.y = out({4096, n}), .x = in({4096, n}), .weight = in({4096}), .stream = stream_});
    });
    operation("add, layer norm, weight, bias", [&](int64_t n) {
      normalize(device_, {out({4096, n}), in({4096, n}), in({4096, n}), out({4096, n}), in({4096}), in({4096}), 1e-5F,
                          true, stream_});
    });
    operation("add", [&](int64_t n) {
      elementwise(device_, out({4096, n}), in({4096, n}), {{Op::add, in({4096, n})}}, stream_);
    });
    operation("SwiGLU", [&](int64_t n) {
      elementwise(device_, out({14336, n}), in({14336, n}), {{Op::silu}, {Op::multiply, in({14336, n})}}, stream_);
    });
    operation("ReGLU", [&](int64_t n) {
      elementwise(device_, out({14336, n}), in({14336, n}), {{Op::relu}, {Op::multiply, in({14336, n})}}, stream_);
    });
  }

  void attention_steps() {
    operation("rope of q and k, k and v into an f16 cache", [&](int64_t n) {
      const auto cached = [&](bool rotate) {
        return Rope::Part{pool_.result(Format::f16, {128, 8, n}), in({128, 8, n}), {}, counting(n), rotate};
      };
      rope(device_, {.parts = {{out({128, 32, n}), in({128, 32, n})}, cached(true), cached(false)},
                     .positions = counting(n),
                     .stream = stream_});
    });
    operation("softmax, 32 heads of 512 keys, mask", [&](int64_t n) {
      softmax(device_, {out({512, n, 32}), in({512, n, 32}), pool_.input(Format::f16, {512, n}), {}, 1, 0, stream_});
    });
    operation("softmax, 2 heads of 8192 keys, mask", [&](int64_t n) {
      softmax(device_, {out({8192, n, 2}), in({8192, n, 2}), pool_.input(Format::f16, {8192, n}), {}, 1, 0, stream_});
    });
    operation("softmax of 32768 keys", [&](int64_t n) {
      softmax(device_, {.y = out({32768, n}), .x = in({32768, n}), .stream = stream_});
    });
    operation("transposing copy", [&](int64_t n) {
      Tensor x = in({n, 4096});
      std::swap(x.sizes[0], x.sizes[1]);
      std::swap(x.strides[0], x.strides[1]);
      copy(device_, out({4096, n}), x, stream_);
    });
  }

  void rows_and_experts() {
    for (const Format format : {Format::f16, Format::q8_0, Format::q4_0}) {
      operation(("set_rows into " + std::string(name(format))).c_str(), [&](int64_t n) {
        set_rows(device_, pool_.result(format, {4096, n}), in({4096, n}), counting(n), stream_);
      });
    }
    operation("get_rows from q4_k", [&](int64_t n) {
      get_rows(device_, out({4096, n}), pool_.input(Format::q4_k, {4096, n}), counting(n), stream_);
    });
    operation("choosing 8 of 128 experts", [&](int64_t n) {
      select_experts(device_, {.experts = pool_.result(Integer::i32, {8, n}),
                               .weights = out({8, n}),
                               .logits = in({128, n}),
                               .normalize = true,
                               .stream = stream_});
    });
    operation("combining 8 experts, residual", [&](int64_t n) {
      combine_experts(device_, out({2048, n}), in({2048, 8, n}), in({8, n}), in({2048, n}), stream_);
    });
  }

  void product(const char* what, Format format, std::array<int64_t, 3> a, int64_t tokens, int64_t heads) {
    const auto run = [&](std::optional<ops::Bucket::Size> size) {
      return time([&] {
        const ops::StridedJob job{out({a[1], tokens, heads}), pool_.input(format, {a[0], a[1], a[2]}),
                                  in({a[0], tokens, heads})};
        if (!size) return matmul(device_, job.y, job.a, job.x, stream_);
        ops::Planner planner(*jit::Engine::of(device_), stream_);
        ops::plan_strided(planner, job, {.format = format, .size = *size, .strided = true});
      });
    };
    const Time chosen = run(std::nullopt);
    const std::string label = std::string(what) + ", " + std::string(name(format)) + " " + std::to_string(a[1]) + "x" +
                              std::to_string(a[0]) + " by " + std::to_string(tokens);
    std::printf("%-44s %9.1f %6.2f %7.1f  ", label.c_str(), chosen.microseconds, chosen.terabytes_a_second,
                2e-6 * static_cast<double>(a[0] * a[1] * tokens * heads) / chosen.microseconds);
    for (const ops::Bucket::Size size : ops::strided_sizes) {
      std::printf(" %8.1f", run(size).microseconds);
    }
    std::printf("\n");
  }

  static std::vector<std::int32_t> first_numbers() {
    std::vector<std::int32_t> numbers(kTokens);
    std::iota(numbers.begin(), numbers.end(), 0);
    return numbers;
  }

  static constexpr int64_t kTokens = 4096;

  measure::Gpu gpu_;
  Pool pool_;
  Device device_;
  Stream stream_;
  double read_terabytes_ = measure::read_bandwidth(gpu_) / 1e12;
  measure::Array<std::int32_t> numbers_{gpu_, first_numbers()};
  std::string only_;
};

}  // namespace

// bench_layers [operations] [chains] [products], or bench_layers chains named TEXT
int main(int argc, char** argv) try {
  const std::set<std::string> parts(argv + 1, argv + argc);
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  Bench bench(Runtime().device(0));
  if (parts.empty() || parts.contains("operations")) bench.operations();
  if (parts.empty() || parts.contains("chains")) bench.chains(argc == 4 && parts.contains("named") ? argv[3] : "");
  if (parts.empty() || parts.contains("products")) bench.products();
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
