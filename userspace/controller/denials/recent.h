// The latest denials of each sandbox, for `why`. They are only in memory: the audit log has them
// all.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "controller/denials/context.h"
#include "graph/authorize.h"
#include "policy/reason.h"

namespace capfence {

// The latest of the denials that share a class, an object and a reason.
struct RecentDenial {
  std::string cls;
  std::string object;
  cf_reason reason = CF_ALLOWED;  // That, for a use that learning waived.
  std::string error;
  std::string comm;
  CapabilityId capability = 0;
  EpochNumber epoch = 0;
  Fence fence = 0;
  BootTime time = 0;
  uint64_t pid = 0;
  std::optional<cf_object_kind> kind;  // None if the broker denied it.
  std::string address;                 // Where a host name led, if that is what was refused.
  uint64_t count = 1;
  DenialContext context;  // Only once its sandbox is forgotten.
};

class RecentDenials {
 public:
  static constexpr size_t kKept = 16;

  struct Entry {
    const Sandbox* sandbox;  // As it was when it was last denied.
    const RecentDenial* denial;
  };

  void Add(const Graph& graph, const Sandbox& sandbox, RecentDenial denial);
  // Those of the last few to end are kept, since people ask after a command has failed.
  void NoteDestroyed(const Graph& graph, const Sandbox& sandbox) { HistoryOf(graph, sandbox); }
  void NoteForgotten(const Graph& graph, SandboxId id);  // Just before the graph forgets it.

  // Newest first, among the sandboxes that the caller reaches.
  std::vector<Entry> Latest(const Principal& caller, std::optional<SandboxId> only) const;
  std::optional<SandboxId> FindEnded(const Principal& caller, std::string_view full_name) const;

 private:
  struct History {
    Sandbox sandbox;
    std::vector<SandboxId> lineage;
    std::vector<RecentDenial> denials;  // Oldest first.

    bool IsVisibleTo(const Principal& caller) const;
  };

  History& HistoryOf(const Graph& graph, const Sandbox& sandbox);

  std::map<SandboxId, History> histories_;
  std::deque<SandboxId> ended_;
  std::deque<SandboxId> ended_undenied_;  // Apart, so that they push out no denials.
};

}  // namespace capfence
