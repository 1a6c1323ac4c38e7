#include "metrics/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include <algorithm>

#include "policy/reason.h"
#include "store/facts.h"

namespace capfence {
namespace {

using prometheus::Registry;
using CounterFamily = prometheus::Family<prometheus::Counter>;

CounterFamily& Counter(Registry& registry, const std::string& name, const std::string& help) {
  return prometheus::BuildCounter().Name("capfence_" + name).Help(help).Register(registry);
}

void Register(const Sample& sample, Registry& registry) {
  const double value = static_cast<double>(sample.value) / sample.divisor;
  if (sample.name.ends_with("_total"))
    return Counter(registry, sample.name, sample.help).Add(sample.labels).Increment(value);
  auto gauge = prometheus::BuildGauge().Name("capfence_" + sample.name).Help(sample.help);
  gauge.Register(registry).Add(sample.labels).Set(value);
}

std::vector<MapUse> UseOfMaps(const Controller& controller) {
  std::vector<MapUse> use = controller.state.mirror.Use();
  const DenialRing& ring = controller.denials.ring();
  use.push_back(
      {"cf_tags", controller.state.CountTasks(), controller.kernel.CapacityOf("cf_tags")});
  use.push_back({"cf_denials", ring.Produced() - ring.Consumed(),
                 controller.kernel.CapacityOf("cf_denials")});
  return use;
}

std::vector<Sample> SamplesOf(const Controller& controller) {
  const Graph& graph = controller.state.graph;
  std::vector<Sample> samples = {
      {"fence", "The number of the latest commit.", graph.fence()},
      {"epoch", "The latest epoch.", graph.epochs().Latest().number},
      {"capabilities", "Live capabilities.", graph.live_capability_count()},
      {"lost_records_total", "Denials that were counted but got no record.",
       AtomicLoad(controller.state.mirror.config().lost)}};
  std::map<std::pair<EpochNumber, bool>, size_t> counts = {
      {{graph.epochs().Latest().number, false}, 0}};
  for (const Sandbox* sandbox : graph.LiveSandboxes())
    ++counts[{sandbox->epoch, sandbox->learning}];
  for (const auto& [key, count] : counts) {
    const prometheus::Labels labels = {{"epoch", std::to_string(key.first)},
                                       {"mode", key.second ? "learn" : "enforce"}};
    samples.push_back({"sandboxes", "Live sandboxes.", count, labels});
  }
  for (const MapUse& use : UseOfMaps(controller)) {
    const prometheus::Labels labels = {{"map", std::string(use.map)}};
    samples.push_back({"map_used", "Entries in use, or bytes for cf_denials.", use.used, labels});
    samples.push_back({"map_size", "Entries in all, or bytes for cf_denials.", use.size, labels});
  }
  return samples;
}

}  // namespace

struct Metrics::Counters {
  Registry registry;
  CounterFamily& delegations =
      Counter(registry, "delegations_total", "Delegations, by ok or the code of their refusal.");
  CounterFamily& denials = Counter(registry, "denials_total", "Denials that got a record.");
  prometheus::Counter& remints =
      Counter(registry, "remints_total", "Tokens re-minted, alone or within a delegation.").Add({});
  prometheus::Counter& rate_limited =
      Counter(registry, "rate_limited_total", "Requests of agents that came too fast.").Add({});
  prometheus::Histogram& commits =
      prometheus::BuildHistogram()
          .Name("capfence_commit_duration_seconds")
          .Help("From a planned change to the store of its fence value.")
          .Register(registry)
          .Add({}, prometheus::Histogram::BucketBoundaries{0.0001, 0.00025, 0.0005, 0.001, 0.0025,
                                                           0.005, 0.01, 0.025, 0.1, 0.25, 1, 5});
};

// rate() misses the first increase of a series that did not exist before it.
Metrics::Metrics(EventSink& log) : log_(log), counters_(std::make_unique<Counters>()) {
  counters_->delegations.Add({{"outcome", "ok"}});
  for (uint8_t code = 0; code <= static_cast<uint8_t>(Code::kPrerequisiteMissing); ++code) {
    counters_->delegations.Add({{"outcome", std::string(TraitsOf(Code{code}).name)}});
  }
  for (const Code code : {Code::kLeaseLapsed, Code::kHostUnreachable, Code::kUnconfirmed}) {
    counters_->delegations.Add({{"outcome", std::string(TraitsOf(code).name)}});
  }
  for (const Class cls : kAllClasses) {
    for (uint32_t number = CF_NO_CAPABILITY; number < CF_ALLOWED; ++number) {
      const std::string reason(NameOf(cf_reason{number}));
      counters_->denials.Add({{"class", std::string(NameOf(cls))}, {"reason", reason}});
    }
  }
  counters_->denials.Add({{"class", "isolation"}, {"reason", "isolation"}});
}

Metrics::~Metrics() = default;

void Metrics::Add(const Event& event) {
  log_.Add(event);
  Count(event);
}

void Metrics::Count(const Event& event) {
  if (event.commit_nanoseconds != 0) {
    counters_->commits.Observe(static_cast<double>(event.commit_nanoseconds) / 1e9);
  }
  const auto text = [&](std::string_view name) { return ValueOf<std::string>(event.facts, name); };
  if (event.name == "denied") {
    counters_->denials.Add({{"class", text("class")}, {"reason", text("reason")}})
        .Increment(
            static_cast<double>(std::max<uint64_t>(ValueOf<uint64_t>(event.facts, "count"), 1)));
  } else if (event.name == "delegation_refused") {
    counters_->delegations.Add({{"outcome", text("code")}}).Increment();
  } else if (event.name == "remint") {
    counters_->remints.Increment();
  } else if (event.name == "delegate") {
    counters_->delegations.Add({{"outcome", "ok"}}).Increment();
    if (ValueOf<uint64_t>(event.facts, "token_epoch") != ValueOf<uint64_t>(event.facts, "epoch")) {
      counters_->remints.Increment();
    }
  }
}

bool Metrics::Flush() {
  log_stuck_ = !log_.Flush();
  return !log_stuck_;
}

void Metrics::CountRateLimited() { counters_->rate_limited.Increment(); }

std::string Metrics::Render(const Controller& controller) const {
  Registry state;
  for (const Sample& sample : SamplesOf(controller)) Register(sample, state);
  for (const Sample& sample : collect_ ? collect_() : std::vector<Sample>())
    Register(sample, state);
  Register({"audit_log_stuck", "1 while the audit log can't be written.", log_stuck_}, state);
  const prometheus::TextSerializer serializer;
  return serializer.Serialize(counters_->registry.Collect()) +
         serializer.Serialize(state.Collect());
}

}  // namespace capfence
