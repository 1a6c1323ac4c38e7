// What would mend a denial, as things stand now. advice_text.h puts it into words.
#pragma once

#include <string>
#include <vector>

#include "controller/denials/recent.h"
#include "controller/host/host_names.h"

namespace capfence {

enum class Approver : uint8_t { kNobody, kParent, kOwner, kOperator };

struct NeededGrant {
  Grant grant;
  CapabilityId source = 0;  // A capability of the parent's that it can be delegated from, or 0.
};

struct Remedy {
  enum class Kind : uint8_t {
    kGrant,
    kGrantToNewSandbox,  // The denied one has ended.
    kResume,
    kRebind,
    kChangePolicy,
    kAllowSyscall,  // In the policy, as is the next.
    kAllowAddress,
    kAddSecret,  // It has been removed.
    kAwaitBroker,
    kAwaitLease,
    kAwaitRoom,  // It met a limit.
    kAlreadyMended,
    kCopyInstead,  // The object is allowed, but not the move.
    kLeftOut,      // An exception of a grant covers it.
    kCredentials,
    kRunsOutside,
    kOtherTasks,
    kAllowNamespaces,  // A new sandbox could make them, with --nested.
    kBindTap,
    kBindSource,  // A guest sent from an address that is not known to be its own.
    kNone,
  };

  Kind kind = Kind::kNone;
  Approver approver = Approver::kNobody;  // Who can mend it with a command.
  bool retry = false;                     // The same call can succeed with nothing more done.
  std::vector<NeededGrant> grants;        // In the order in which they must be made.
  std::vector<std::string> to_resume;     // From the top down.
  bool remint = false;                    // The parent is under another epoch.
  bool by_name = false;                   // The grant must name this very file.
  std::string listed_as;  // The name that /etc/hosts has for the denied address, and is granted.
  bool for_siblings = false;  // The grant is of a file and of the temporary ones beside it.
  bool for_random_ports = false;
  bool by_private_net = false;  // A new sandbox would need only that.
};

// `denied` may have ended since. The remedy tells `caller` nothing that it could not list.
Remedy Advise(const Graph& graph, const HostNames& names, const Principal& caller,
              const Sandbox& denied, const RecentDenial& denial, uint64_t proxy_port, BootTime now);

}  // namespace capfence
