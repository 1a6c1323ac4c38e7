// The pin folder, which keeps enforcement going while no daemon runs.
//
//   cf_*               the maps
//   links-N/           the hooks of one start of the daemon
//   enter, hand_over   the programs that a launcher runs
//   cf_run_*, cf_probe  what only the daemon uses
//   cf_tap_*           once a tap has been bound: its flows, and the hooks that guard it
//   tasks              lists the tagged tasks when it is read
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "kernel/programs.h"

namespace capfence {

// Whoever opens `path` gets the old object or the new one, never neither.
Result<> Pin(int fd, const std::string& path);

class Pins {
 public:
  explicit Pins(std::string dir) : dir_(std::move(dir)) {}

  const std::string& dir() const { return dir_; }
  std::string TasksPath() const { return dir_ + "/tasks"; }

  // Nothing if no daemon has pinned its maps here. Fails on a layout that this build can't read.
  Result<std::optional<cf_config>> ReadConfig() const;
  Result<size_t> CountLiveSandboxes() const;

  // The hooks as they stand, if this very build pinned them and nothing has changed since. That
  // spares a restart the verifier.
  std::optional<Programs> Adopt();

  Result<> PinMaps(const Programs& programs) const;
  // Pins the attached hooks, and only then drops those of earlier daemons. Returns the ids of any
  // of those that something else keeps loaded.
  Result<std::vector<uint32_t>> PinPrograms(const Programs& programs);
  // Whether all that those two have pinned is still there.
  bool AreAllPresent(const Programs& programs) const;
  Result<> PinAgain(const Programs& programs) const;

  // Stops launchers from entering. One that has a ticket could otherwise enter between the check
  // for tasks and the unloading, and run with no hooks. It does nothing to maps whose layout it
  // can't read.
  Result<> SetUnloading(bool unloading) const;

  // Ends enforcement. The folder goes too, unless it holds something that isn't ours.
  Result<> RemoveAll() const;

 private:
  Result<std::vector<std::string>> List(std::string_view prefix) const;
  Result<> PinLinksAndPrograms(const Programs& programs) const;

  std::string dir_;
  std::string links_;  // The folder of this daemon's hooks.
};

}  // namespace capfence
