#include "jit/engine.hpp"

#include <future>
#include <map>

#include "jit/module.hpp"
#include "jit/selector.hpp"
#include "jit/shared.hpp"
#include "jit/shortcut.hpp"
#include "platform/text.hpp"
#include "target/features.hpp"
#include "target/gpus.hpp"

namespace kiln::jit {
namespace {

using text::cat;

Situation situation_of(Engine& engine, const Profile& profile, const cuda::GpuPtr& gpu) {
  const std::string architecture = cat("sm_", profile.capability);
  if (!gpu) {
    return {profile, profile.capability,
            profile.name == architecture ? architecture : cat(profile.name, " (", architecture, ")")};
  }
  const int actual = gpu->capability();
  const auto cublas_problem = [&engine]() -> std::string {
    try {
      (void)engine.blas();
      return {};
    } catch (const Error& error) {
      return error.what();
    }
  };
  return {
      profile, actual,
      cat("GPU ", gpu->device(), " (", profile.name, actual == profile.capability ? ", " : ", as ", architecture, ")"),
      cublas_problem};
}

/// The kernels of one rung are built side by side.
std::vector<Builder::Built> build_all(Builder& builder, const std::vector<PlannedKernel>& steps) {
  std::vector<std::future<Builder::Built>> pending;
  bool this_thread_is_busy = false;
  for (const PlannedKernel& step : steps) {
    const auto policy =
        step.assignment && std::exchange(this_thread_is_busy, true) ? std::launch::async : std::launch::deferred;
    pending.push_back(std::async(policy | std::launch::deferred, [&builder, &step] {
      return step.assignment ? builder.build(step.request, *step.assignment, Builder::Urgency::now)
                             : Builder::Built{step.code};
    }));
  }
  std::vector<Builder::Built> built;
  built.reserve(pending.size());
  for (auto& result : pending) built.push_back(result.get());
  return built;
}

}  // namespace

struct Engine::Extension {
  const void* tag;
  std::shared_ptr<void> object;
  Extension* older;
};

struct Engine::State {
  explicit State(Selector chooser) : selector(std::move(chooser)) {}

  Selector selector;
  std::mutex mutex;
  /// By key, the hash of what was read through the toolkit, and whether PTX was asked for.
  std::map<std::tuple<cache::Key, cache::Key, bool>, std::shared_ptr<const Module>> modules;
  std::vector<std::shared_ptr<const Module>> uncached;  ///< kept loaded, as a launch or a graph may outlive its Kernel
  std::mutex blas_mutex;
  std::optional<cuda::Blas> blas;
  std::optional<Error> blas_error;
};

Engine::Engine(Shared& shared, const Profile& profile, cuda::GpuPtr gpu)
    : shared_(shared),
      profile_(profile),
      gpu_(std::move(gpu)),
      state_(std::make_unique<State>(Selector(shared, situation_of(*this, profile, gpu_)))) {}

Engine::~Engine() {
  // Newest first, since one may use those that it made while it was being made.
  while (const std::unique_ptr<Extension> extension{newest_extension_.load()}) newest_extension_ = extension->older;
}

Device Engine::device() { return Device(std::shared_ptr<Engine>(shared_.shared_from_this(), this)); }

const Selector& Engine::selector() const { return state_->selector; }

Plan Engine::explain(const Ladder& ladder) {
  try {
    return selector().select(ladder).plan;
  } catch (const Error& error) {
    // What a profile would get is worth knowing where its compiler is not installed. A bad KILN_NVRTC is not that.
    const bool misnamed = shared_.compilers.is_named() && !shared_.compilers.problem().empty();
    if (error.code() != ErrorCode::no_compiler || has_gpu() || misnamed) throw;
    shared_.log.once(LogLevel::warn, error.what());
    return selector().best(ladder).plan;
  }
}

Choice Engine::select(const Ladder& ladder) {
  shared_.recorder.add(ladder);
  if (has_gpu() && ladder.key.has_value() && shared_.try_ladder != nullptr) shared_.try_ladder(*this, ladder);
  const Selection selection = selector().select(ladder);
  selector().announce_steps_down(ladder, selection);
  selector().announce_stand_ins(ladder, selection);
  const std::vector<Builder::Built> built = build_all(shared_.builder, selection.steps);

  for (std::size_t i = 0; i < built.size(); ++i) {
    const PlannedKernel& step = selection.steps[i];
    if (!step.borrowed) leave_shortcut(step.request, built[i].code->info, shared_.store, shared_.compilers);
  }

  Choice choice{selection.plan, {}};
  const std::scoped_lock lock(state_->mutex);
  for (std::size_t i = 0; i < built.size(); ++i) {
    const Request& request = selection.steps[i].request;
    const std::tuple identity(request.key, cache::Key::of(built[i].code->info.outside), ladder.ptx);
    auto& kept = request.cacheable() ? state_->modules[identity] : state_->uncached.emplace_back();
    const auto module = kept ? kept : std::make_shared<Module>(request, built[i].code, gpu_, profile_.smpbo);
    const Function* function = module->first(request);
    if (gpu_ && function != nullptr && !kept) (void)function->handle();
    kept = module;
    if (request.cacheable() && !ladder.ptx && !selection.steps[i].borrowed)
      shared_.builder.keep(request.key, built[i].code);
    choice.kernels.push_back(
        Kernel::State::share({selection.plan, request.key.hex(), target::version_name(module->code().info.compiler),
                              !built[i].compiled, module, function}));
  }
  return choice;
}

void Engine::log(LogLevel level, std::string_view text) const { shared_.log.write(level, text); }

bool Engine::pdl() const { return shared_.settings.pdl && target::has_pdl(profile_.capability); }

const cuda::GpuPtr& Engine::gpu() const {
  if (!gpu_) {
    throw Error(ErrorCode::no_device,
                cat(profile_.name, " is only a profile, on which nothing runs; use Runtime::device()"));
  }
  return gpu_;
}

const cuda::Blas& Engine::blas() {
  const cuda::GpuPtr& device = gpu();
  const std::scoped_lock lock(state_->blas_mutex);
  if (state_->blas) return *state_->blas;
  if (state_->blas_error) throw Error(*state_->blas_error);
  try {
    return state_->blas.emplace(device, shared_.cublas_libraries());
  } catch (const Error& error) {
    state_->blas_error = error;
    throw;
  }
}

void* Engine::find_extension(const void* tag) const {
  for (Extension* known = newest_extension_.load(std::memory_order_acquire); known != nullptr; known = known->older) {
    if (known->tag == tag) return known->object.get();
  }
  return nullptr;
}

void* Engine::add_extension(const void* tag, std::shared_ptr<void> (*make)(Engine&)) {
  const std::scoped_lock lock(extensions_mutex_);
  if (void* found = find_extension(tag)) return found;
  const std::shared_ptr<void> object = make(*this);
  newest_extension_.store(new Extension{tag, object, newest_extension_.load()}, std::memory_order_release);
  return object.get();
}

}  // namespace kiln::jit
