#include "kiln/warm.hpp"

#include <future>
#include <thread>

#include "api/catalogue.hpp"
#include "jit/warm.hpp"

namespace kiln {

struct Warmup::State {
  std::shared_future<WarmResult> result;
  std::jthread thread;
};

Warmup::Warmup(const WarmRequest& request) : state_(std::make_unique<State>()) {
  if (request.devices.empty()) throw Error(ErrorCode::invalid_argument, "a warm-up needs at least one device");
  std::packaged_task<WarmResult(std::stop_token)> task(
      [request, catalogue = api::catalogue_of(request)](const std::stop_token& stop) {
        return jit::warm(request, catalogue, stop);
      });
  state_->result = task.get_future();
  state_->thread = std::jthread(std::move(task));
}

Warmup::Warmup(Warmup&& other) noexcept = default;
Warmup& Warmup::operator=(Warmup&& other) noexcept = default;
Warmup::~Warmup() = default;

WarmResult Warmup::wait() {
  if (!state_) throw Error(ErrorCode::invalid_argument, "this warm-up has been moved from");
  return state_->result.get();
}

}  // namespace kiln
