#include "trial/check.hpp"

#include <atomic>
#include <memory>
#include <set>

#include "api/catalogue.hpp"
#include "cli/profile_file.hpp"
#include "cli/progress_bar.hpp"
#include "cli/targets.hpp"
#include "cli/values.hpp"
#include "kiln/diagnosis.hpp"
#include "kiln/kiln.h"
#include "measure/parallel.hpp"
#include "ops/attention/plan.hpp"
#include "ops/matmul/mix.hpp"
#include "target/gpus.hpp"

namespace kiln::cli {
namespace {

struct Arguments : DeviceArguments {
  std::vector<std::string> types;
  std::vector<std::string> kv_types;
};

/// They are too many to check them all: that of the named formats, or with no option, that of a Q4_K_M file.
std::vector<ops::Mix> mixes_of(const WarmRequest& request) {
  std::set<Format> named(request.views.begin(), request.views.end());
  if (named.empty() && request.kv_formats.empty()) named = {Format::q4_k, Format::q6_k};
  const auto size = ops::Bucket::Size::one;
  std::vector<ops::Mix> mixes;
  if (named.size() > gpu::Products::kMost) return mixes;
  for (const Format format : named) mixes.push_back({{format}, ops::Sharing::summed, size});
  if (named.size() < 2) return mixes;
  mixes.push_back({{named.begin(), named.end()}, ops::Sharing::blocks, size});
  if (named.size() > 2) return mixes;
  mixes.push_back({{named.begin(), named.end()}, ops::Sharing::gated, size});
  mixes.push_back({{named.rbegin(), named.rend()}, ops::Sharing::gated, size});
  return mixes;
}

/// The kernels that are generated in place of these ladders' kernels for one token's attention.
std::vector<jit::Ladder> forms_of(std::span<const jit::Ladder> ladders, const Profile& profile) {
  using gpu::attention::Form;
  std::vector<jit::Ladder> forms;
  for (const jit::Ladder& ladder : ladders) {
    const auto* general = std::any_cast<ops::AttentionKind>(&ladder.key);
    if (general == nullptr || !ops::takes_forms(*general)) continue;
    for (ops::AttentionKind kind = *general; const Form form : {Form::masked, Form::roped}) {
      kind.form = form;
      forms.push_back(ops::attention_ladder(profile, kind).ladder);
    }
  }
  return forms;
}

/// Those that have a portable rung beneath others.
std::vector<jit::Ladder> ladders_of(const WarmRequest& request, const Profile& profile) {
  std::vector<jit::Ladder> ladders = api::catalogue_of(request)(profile);
  for (const ops::Mix& mix : mixes_of(request))
    std::ranges::move(ops::mix_ladders(mix.problem(), profile), std::back_inserter(ladders));
  std::ranges::move(forms_of(ladders, profile), std::back_inserter(ladders));
  std::set<std::string> seen;
  std::erase_if(ladders, [&](const jit::Ladder& ladder) {
    return !ladder.key.has_value() || !seen.insert(ladder.subject).second;
  });
  return ladders;
}

Outcome check(const Arguments& arguments, const Console& console) {
  WarmRequest request{.kv_formats = parse_formats("--kv-type", arguments.kv_types)};
  request.views = parse_formats("--type", arguments.types);
  for (const Format format : request.views) request.weights.push_back({.format = format});
  const Runtime runtime(arguments.runtime_options());
  const Device device = runtime.device(arguments.device_index());
  const Profile& profile = device.profile();
  const Diagnosis::Gpu gpu = diagnose(runtime).gpus.at(arguments.device_index());
  console.line("kiln ", kiln_version(), " on ", profile.name, ": ", gpu.target, ", ", profile.multiprocessors, " SMs, ",
               profile.smpbo, " bytes of shared memory a block");
  console.line("NVRTC ", gpu.compiler, ", and a driver for CUDA ", target::version_name(profile.driver_version));

  const std::vector<jit::Ladder> ladders = ladders_of(request, profile);
  std::vector<std::vector<trial::Verdict>> verdicts(ladders.size());
  {
    const ProgressBar bar;
    std::mutex mutex;
    std::size_t done = 0;
    measure::for_pieces(ladders.size(), 1, [&](std::size_t i, std::size_t /*count*/) {
      verdicts[i] = trial::check(*jit::Engine::of(device), ladders[i], true);
      const std::scoped_lock lock(mutex);
      bar.show(++done, ladders.size(), ladders[i].subject);
    });
  }

  Json::Array wrong;
  std::size_t right = 0, unchecked = 0;
  for (std::size_t i = 0; i < ladders.size(); ++i) {
    unchecked += verdicts[i].empty() ? 1 : 0;
    for (const auto& [rung, fault] : verdicts[i]) {
      right += fault.empty() ? 1 : 0;
      if (fault.empty()) continue;
      console.line("WRONG  ", rung, " for ", ladders[i].subject, ' ', fault);
      wrong.emplace_back(Json::Object{{"subject", ladders[i].subject}, {"name", rung}, {"fault", fault}});
    }
  }
  console.line(count_of(right, "kernel"), " right, ", wrong.size(), " wrong",
               wrong.empty() ? "" : "; kiln now passes the wrong ones over");
  if (unchecked > 0)
    warn(text::cat(count_of(unchecked, "kernel"), " had no portable one in the cache to compare with"));
  const Status status = wrong.empty() ? Status::done : Status::failed;
  return {Json::Object{{"version", kiln_version()},
                       {"gpu", to_json(profile)},
                       {"compiler", gpu.compiler},
                       {"right", right},
                       {"unchecked", unchecked},
                       {"wrong", std::move(wrong)}},
          status};
}

}  // namespace

Command check_command() {
  const auto arguments = std::make_shared<Arguments>();
  Command command{.name = "check",
                  .help = "Compare the kernels that this GPU would use with the portable ones",
                  .options = {{"--type", "T[,T...]", &arguments->types, "Only products with these formats"},
                              {"--kv-type", "T[,T...]", &arguments->kv_types, "Only attention on these KV caches"}},
                  .run = [arguments](const Console& console) { return check(*arguments, console); }};
  arguments->declare(command.options);
  return command;
}

}  // namespace kiln::cli
