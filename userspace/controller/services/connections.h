// Gives the broker its verdicts, and records its denials as the hooks record theirs.
#pragma once

#include "controller/denials/feed.h"
#include "controller/host/own_addresses.h"
#include "controller/kernel.h"
#include "graph/verdict.h"

namespace capfence {

// Which denials get a record.
enum class Recording : uint8_t {
  kAll,
  kLasting,  // Nothing is being sent, so a denial that may pass by itself ends nothing.
  kNone,
};

// Something that the broker is asked to do, or to go on with.
struct BrokerQuery {
  cf_caller caller{};
  // An address or a name with a port, a request, a secret, or a name with no port to look up.
  Scope object;
  bool needs_connect = false;       // For a name: a rule of net:http is not enough.
  std::vector<NetScope> addresses;  // Where a name led.
  Recording recording = Recording::kAll;
};

struct BrokerVerdict : Verdict {
  std::string object;
  std::vector<bool> reachable;         // For each address.
  std::vector<const Secret*> secrets;  // Those for this host that the sandbox holds, or once did.
  bool judges_requests = false;        // The broker must ask about each request to this host.
};

class ConnectionService {
 public:
  ConnectionService(const Graph& graph, const Kernel& kernel, DenialFeed& denials,
                    HostNames& host_names)
      : graph_(graph), kernel_(kernel), denials_(denials), host_names_(host_names) {}

  // The committer must have caught up.
  BrokerVerdict Judge(const Sandbox& sandbox, const BrokerQuery& query);
  // Whether a connection to `peer`, for one of its names, is to be judged by that address. A
  // sandbox that is learning learns the name instead, unless no name could lead there.
  bool HoldsPeer(const Sandbox& sandbox, const NetScope& peer);

  // Records that the broker has refused something for one of its quotas.
  void ReportLimit(const Sandbox& sandbox, const cf_caller& caller);

  // What to answer a look-up of `name` that is allowed, given where it really leads. A sandbox that
  // could have asked the name server itself gets `real`, since it may hold those addresses too.
  Result<std::vector<NetScope>> AddressesFor(const Sandbox& sandbox, const std::string& name,
                                             const std::vector<NetScope>& real);

 private:
  BrokerVerdict Decide(const Sandbox& sandbox, const BrokerQuery& query, BootTime now);
  BrokerVerdict DecideHost(const Sandbox& sandbox, const HostScope& host, const BrokerQuery& query,
                           BootTime now);
  bool IsBeyondContainer(const Sandbox& sandbox, const NetScope& address);
  void Record(const Sandbox& sandbox, const cf_caller& caller, const BrokerVerdict& verdict,
              std::string address);

  const Graph& graph_;
  const Kernel& kernel_;
  DenialFeed& denials_;
  HostNames& host_names_;
  OwnAddresses own_addresses_;
};

}  // namespace capfence
