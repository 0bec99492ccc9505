// What an operation plans with. It asks for kernels by a key, and hands over each launch as data.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <typeindex>
#include <utility>
#include <vector>

#include "jit/engine.hpp"
#include "jit/lazy.hpp"
#include "matmul/packed_y.cuh"
#include "ops/operation.hpp"
#include "ops/scratch.hpp"
#include "tile/arguments.cuh"

namespace kiln::ops {

/// What a plan came to, when nothing was compiled or launched. It needs no GPU.
struct DryRun {
  /// A ladder that the device has not loaded yet.
  struct Wanted {
    jit::Ladder ladder;
    std::function<void()> load;  ///< compiles and loads it, on any thread
  };

  struct PlannedLaunch {
    std::string rung;
    std::size_t kernel;  ///< among the rung's
    Launch config;
    std::vector<std::byte> arguments;
  };

  std::vector<Wanted> wanted;
  std::vector<PlannedLaunch> launches;
  std::map<std::type_index, std::shared_ptr<void>> assumed;  ///< the choices that it went by, for each type of key
};

/// What a launch may know of the one before it, under PDL. By default, that is nothing.
struct Predecessor {
  /// The choice of experts that it has waited for.
  struct Routing {
    const void* experts = nullptr;
    const void* sorted = nullptr;  ///< where scratch memory has the slots sorted by expert, if it does
    std::array<int, 4> sorted_for{};

    bool operator==(const Routing&) const = default;
  } routing{};

  /// A result that it has written as the next product reads it, and not as f32.
  struct Packed {
    const void* result = nullptr;
    gpu::PackedY form{};
  } packed{};

  bool takes_half = false;       ///< each of its blocks has more than half of a multiprocessor's shared memory
  bool attends = false;          ///< it is attention for few queries, which leaves the memory nearly idle
  std::int64_t full_blocks = 0;  ///< of such attention, if they leave no registers beside them
};

class Planner {
 public:
  /// Each launch goes to the stream at once.
  Planner(jit::Engine& engine, Stream stream) : engine_(engine), stream_(stream) {}

  /// Each ladder is taken to give its best rung, and each launch is only noted.
  Planner(jit::Engine& engine, DryRun& dry_run) : engine_(engine), dry_run_(&dry_run) {}

  [[nodiscard]] bool is_dry() const { return dry_run_ != nullptr; }
  [[nodiscard]] jit::Engine& engine() const { return engine_; }
  [[nodiscard]] Stream stream() const { return stream_; }

  /// The whole GPU, which decides the kernels, and the share of it that the stream has, which decides the grids.
  [[nodiscard]] const Profile& profile() const { return engine_.profile(); }
  [[nodiscard]] const Profile& share();

  /// A key is ordered, and `key.ladder(profile)` is what it stands for. The result is that ladder's jit::Choice, or
  /// `key.load(engine, choice)` if the key has that member. A device keeps it for good.
  template <class Key>
  [[nodiscard]] const auto& choose(const Key& key);

  /// For trials: from now on, the ladder with this subject gives this choice, and the device keeps nothing of it.
  void insist(std::string subject, jit::Choice choice) { insisted_ = {std::move(subject), std::move(choice), {}}; }

  /// An argument is copied byte by byte, and a vector stands for a gpu::view::Array of its items. The stream is set
  /// here.
  template <class... Arguments>
  void launch(const jit::Choice& choice, std::size_t kernel, const Launch& config, const Arguments&... arguments) {
    static_assert(sizeof...(Arguments) <= most_arguments);
    emit(choice, kernel, config, {bytes_of(arguments)...});
  }

  template <class... Arguments>
  void launch(const gpu::view::GeneralKernel& kernel, const Launch& config, const Arguments&... arguments) {
    launch(general(kernel), 0, config, arguments...);
  }

  /// A plan holds one at a time.
  [[nodiscard]] Scratch scratch();

  /// Memory beside that, for copies of weights. The stream keeps its set from now on.
  [[nodiscard]] std::byte* weights_room(std::size_t bytes);

  /// Sets bytes to zero. No kernel overlaps this.
  void clear(void* data, std::size_t bytes);

  /// A launch notes this afterwards, for the next one.
  [[nodiscard]] const Predecessor& predecessor() const { return predecessor_; }
  void note(const Predecessor& launch) { predecessor_ = launch; }

  /// Plans one of several steps that run in order, which may then write its result for the next one alone.
  void plan_step(std::span<const Operation> steps, std::size_t index);
  [[nodiscard]] const Operation* successor() const { return successor_; }

  /// The caller has the stream and its scratch memory to itself for as long as this plans.
  void take_as_sole_user() { is_sole_user_ = true; }
  [[nodiscard]] bool is_sole_user() const { return is_sole_user_; }

  /// Weights that do not lie repacked may still be on their way. A plan awaits each part of them before it reads that.
  using Awaiter = std::function<void(std::span<const std::byte>)>;
  void await_by(Awaiter awaiter) { awaiter_ = std::move(awaiter); }
  void await(std::span<const std::byte> weights) const {
    if (awaiter_) awaiter_(weights);
  }

  /// The plan is about to wait for the stream, so no CUDA graph can hold it. False in a dry run, which must not.
  [[nodiscard]] bool will_wait() { return has_waited_ = !is_dry(); }
  [[nodiscard]] bool has_waited() const { return has_waited_; }

 private:
  using Bytes = std::span<const std::byte>;
  static constexpr std::size_t most_arguments = 8;

  template <class Key>
  static auto loaded(jit::Engine& engine, const Key& key, jit::Choice choice) {
    if constexpr (requires { key.load(engine, choice); }) {
      return key.load(engine, std::move(choice));
    } else {
      return choice;
    }
  }

  template <class Key, class Value>
  struct Chosen {
    explicit Chosen(jit::Engine& /*engine*/) {}
    jit::LazyMap<Key, Value> values;
  };

  template <class T>
  static Bytes bytes_of(const T& value) {
    static_assert(std::is_trivially_copyable_v<T>);
    return std::as_bytes(std::span(&value, 1));
  }
  template <class T>
  static Bytes bytes_of(const std::vector<T>& items) {
    static constexpr T padding{};
    return items.empty() ? bytes_of(padding) : std::as_bytes(std::span(items));
  }

  const jit::Choice& general(const gpu::view::GeneralKernel& kernel);
  [[nodiscard]] jit::Choice best_of(const jit::Ladder& ladder) const;
  void emit(const jit::Choice& choice, std::size_t kernel, Launch config, std::initializer_list<Bytes> arguments);
  void enter();

  struct Insisted {
    std::string subject;
    jit::Choice choice;
    std::shared_ptr<const void> value;
  };

  jit::Engine& engine_;
  std::optional<Insisted> insisted_;
  Stream stream_ = nullptr;
  DryRun* dry_run_ = nullptr;
  bool has_waited_ = false, is_sole_user_ = false;
  Predecessor predecessor_;
  const Operation* successor_ = nullptr;
  Awaiter awaiter_;
  std::optional<cuda::ContextScope> scope_;
};

template <class Key>
const auto& Planner::choose(const Key& key) {
  using Value = decltype(loaded(engine_, key, {}));
  if (insisted_ && key.ladder(profile()).subject == insisted_->subject) {
    if (!insisted_->value) insisted_->value = std::make_shared<Value>(loaded(engine_, key, insisted_->choice));
    return *static_cast<const Value*>(insisted_->value.get());
  }
  auto& values = engine_.extension<Chosen<Key, Value>>().values;
  if (const Value* known = values.peek(key)) return *known;
  const auto load = [&engine = engine_, &values, key]() -> const Value& {
    return values.get(key, [&] { return loaded(engine, key, engine.select(key.ladder(engine.profile()))); });
  };
  if (!is_dry()) return load();
  std::shared_ptr<void>& of_type = dry_run_->assumed[typeid(Key)];
  if (!of_type) of_type = std::make_shared<jit::LazyMap<Key, Value>>();
  return static_cast<jit::LazyMap<Key, Value>*>(of_type.get())->get(key, [&] {
    return loaded(engine_, key,
                  best_of(dry_run_->wanted.emplace_back(DryRun::Wanted{key.ladder(profile()), load}).ladder));
  });
}

/// Checks an operation and puts it on a stream: what a public call does.
template <class T>
void run(const Device& device, const T& operation, Stream stream) {
  operation.check();
  Planner planner(*jit::Engine::of(device), stream);
  operation.plan(planner);
}

}  // namespace kiln::ops
