// Sandboxes and capabilities as the API shows them.
#pragma once

#include <boost/json/object.hpp>
#include <map>
#include <string>
#include <vector>

#include "controller/controller.h"

namespace capfence {

boost::json::array ViewOf(const std::vector<std::string>& texts);

boost::json::value OrNull(std::string_view text);  // Null if it is empty.

std::string_view ModeOf(const Sandbox& sandbox);

void SortOldestFirst(std::vector<const Capability*>& capabilities);

class Viewer {
 public:
  // With `change`, what it creates can be shown whether or not it has been applied.
  explicit Viewer(const Controller& controller, const Change* change = nullptr)
      : controller_(&controller), change_(change), now_(BootNow()) {}

  boost::json::object View(const Sandbox& sandbox) const;
  boost::json::object View(const Capability& capability);
  // As it stands under the epoch and group of `sandbox`, which need not hold it.
  boost::json::object View(const Capability& capability, const Sandbox& sandbox);
  boost::json::array View(std::vector<const Capability*> capabilities);  // Oldest first.

 private:
  const Sandbox& HolderOf(const Capability& capability) const;

  const Controller* controller_;
  const Change* change_;
  BootTime now_;
  std::map<std::pair<SandboxId, EpochNumber>, EffectivePolicy> policies_;
};

}  // namespace capfence
