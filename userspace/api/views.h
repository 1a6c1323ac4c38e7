// Sandboxes and capabilities as the API shows them, and the parts that several requests share.
#pragma once

#include <map>

#include "controller/state.h"
#include "graph/grants.h"
#include "protocol/sandboxes.h"

namespace capfence {

Result<Terms> TermsOf(const protocol::Terms& terms);

std::optional<std::string> OrNull(std::string_view text);  // Null if it is empty.
std::optional<std::string> IdOrNull(CapabilityId id);      // Null if it is 0.

std::string ModeOf(const Sandbox& sandbox);

void SortOldestFirst(std::vector<const Capability*>& capabilities);

class Viewer {
 public:
  // With `change`, what it creates can be shown whether or not it has been applied.
  explicit Viewer(const State& state, const Change* change = nullptr)
      : state_(state), change_(change), now_(BootNow()) {}

  protocol::Sandbox View(const Sandbox& sandbox) const;
  protocol::Capability View(const Capability& capability);
  // As it stands under the epoch and group of `sandbox`, which need not hold it.
  protocol::Capability View(const Capability& capability, const Sandbox& sandbox);
  std::vector<protocol::Capability> View(
      std::vector<const Capability*> capabilities);  // Oldest first.

  std::vector<protocol::Capability> ViewMinted();  // By the change.

 private:
  const Sandbox& HolderOf(const Capability& capability) const;

  const State& state_;
  const Change* change_;
  BootTime now_;
  std::map<std::pair<SandboxId, EpochNumber>, EffectivePolicy> policies_;
};

}  // namespace capfence
