// Counts the events on their way to the log. docs/operate/metrics.md lists the series.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "controller/controller.h"

namespace capfence {

// A value that is measured at each scrape. A name that ends in "_total" is a counter's.
struct Sample {
  std::string name;  // Without "capfence_".
  const char* help;
  uint64_t value = 0;
  std::map<std::string, std::string> labels;
  double divisor = 1;  // 1e9 shows nanoseconds as seconds.
};

class Metrics : public EventSink {
 public:
  static constexpr std::string_view kContentType = "text/plain; version=0.0.4; charset=utf-8";

  explicit Metrics(EventSink& log);
  ~Metrics() override;

  void Add(const Event& event) override;
  void Skip(const Event& event) override { Count(event); }
  bool Flush() override;
  size_t waiting_bytes() const override { return log_.waiting_bytes(); }
  uint64_t last_seq() const override { return log_.last_seq(); }
  Fence last_fence() const override { return log_.last_fence(); }

  void CountRateLimited();
  // For series of a layer above, which `collect` gives at each scrape.
  void Include(std::function<std::vector<Sample>()> collect) { collect_ = std::move(collect); }

  // In Prometheus's text format.
  std::string Render(const Controller& controller) const;

 private:
  struct Counters;

  void Count(const Event& event);

  EventSink& log_;
  std::unique_ptr<Counters> counters_;
  std::function<std::vector<Sample>()> collect_;
  bool log_stuck_ = false;
};

}  // namespace capfence
