#include "kiln/warm.hpp"

#include <future>
#include <thread>

#include "api/catalogue.hpp"
#include "jit/warm.hpp"
#include "platform/exit.hpp"

namespace kiln {

struct Warmup::State {
  ~State() { stop.request_stop(); }

  std::stop_source stop;
  std::shared_future<WarmResult> result;
  std::shared_ptr<const platform::ExitAction> at_exit;
  std::jthread thread;
};

Warmup::Warmup(const WarmRequest& request) : state_(std::make_unique<State>()) {
  if (request.devices.empty()) throw Error(ErrorCode::invalid_argument, "a warm-up needs at least one device");
  jit::Catalogue catalogue = api::catalogue_of(request);
  std::promise<WarmResult> promise;
  state_->result = promise.get_future();

  // NVRTC crashes if its static objects are destroyed under a compile, so an exit waits for those under way. The wait
  // is bounded, since it may be a callback that exits.
  state_->at_exit = std::make_shared<platform::ExitAction>([stop = state_->stop, result = state_->result]() mutable {
    if (stop.request_stop()) result.wait_for(std::chrono::seconds(30));
  });
  platform::before_exit(state_->at_exit);
  WarmRequest watched = request;
  watched.progress = [at_exit = std::weak_ptr(state_->at_exit), report = request.progress](const WarmProgress& now) {
    platform::before_exit(at_exit);  // again, as NVRTC makes static objects while it compiles
    if (report) report(now);
  };

  state_->thread = std::jthread([promise = std::move(promise), watched = std::move(watched),
                                 catalogue = std::move(catalogue), stop = state_->stop.get_token()]() mutable {
    try {
      promise.set_value(jit::warm(watched, catalogue, stop));
    } catch (...) {
      promise.set_exception(std::current_exception());
    }
  });
}

Warmup::Warmup(Warmup&& other) noexcept = default;
Warmup& Warmup::operator=(Warmup&& other) noexcept = default;
Warmup::~Warmup() = default;

WarmResult Warmup::wait() {
  if (!state_) throw Error(ErrorCode::invalid_argument, "this warm-up has been moved from");
  return state_->result.get();
}

}  // namespace kiln
