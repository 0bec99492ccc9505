#include "jit/warm.hpp"

#include <algorithm>
#include <exception>
#include <system_error>
#include <thread>

#include "platform/cores.hpp"
#include "platform/guest.hpp"

namespace kiln::jit {
namespace {

/// The jobs of a plan, shared out among threads.
class Queue {
 public:
  Queue(WarmPlan& plan, const WarmRequest& request)
      : plan_(plan),
        request_(request),
        progress_{.done = plan.result.cached, .total = plan.result.cached + plan.jobs.size()} {
    if (request_.progress) request_.progress(progress_);
  }

  void work(const std::stop_token& stop, std::size_t threads) {
    for (std::size_t i = next_++; i < plan_.jobs.size() && !stop.stop_requested(); i = next_++) {
      const WarmPlan::Job& job = plan_.jobs[i];
      attempt([&] { count(job, job.build(threads)); });
      attempt([&] { report(job.step.request.name); });
    }
  }

  void throw_first_error() const {
    if (error_) std::rethrow_exception(error_);
  }

 private:
  template <class Action>
  void attempt(const Action& action) {
    try {
      action();
    } catch (...) {
      const std::scoped_lock lock(mutex_);
      if (!error_) error_ = std::current_exception();
    }
  }

  void count(const WarmPlan::Job& job, const Builder::Built& built) {
    const std::scoped_lock lock(mutex_);
    plan_.count(job, built);
  }

  void report(const std::string& kernel) {
    const std::scoped_lock lock(mutex_);
    ++progress_.done;
    progress_.kernel = kernel;
    if (request_.progress) request_.progress(progress_);
  }

  WarmPlan& plan_;
  const WarmRequest& request_;
  std::atomic<std::size_t> next_ = 0;
  std::mutex mutex_;
  WarmProgress progress_;
  std::exception_ptr error_;
};

}  // namespace

WarmResult warm(const WarmRequest& request, const Catalogue& catalogue, const std::stop_token& stop) {
  const auto yield = [&] {
    if (stop.stop_possible()) platform::lower_thread_priority();
  };
  yield();
  WarmPlan plan(request.check);
  for (const Device& device : request.devices) {
    if (!stop.stop_requested()) plan.add(*Engine::of(device), catalogue);
  }

  Queue queue(plan, request);
  const std::size_t wanted = request.jobs > 0 ? request.jobs : platform::usable_cores();
  const auto work = [&] {
    yield();
    queue.work(stop, wanted);
  };
  {
    std::vector<std::jthread> helpers;
    try {
      while (helpers.size() + 1 < std::min(wanted, plan.jobs.size())) helpers.emplace_back(work);
    } catch (const std::system_error&) {
      // Ignored: the system allows no more threads, so the ones that there are do the work.
    }
    work();
  }
  queue.throw_first_error();
  if (!stop.stop_requested()) plan.find_lost();
  return std::move(plan.result);
}

}  // namespace kiln::jit
