// Gives the broker its verdicts, and records its denials as the hooks record theirs.
#pragma once

#include "controller/committer.h"
#include "controller/host/own_addresses.h"
#include "graph/verdict.h"

namespace capfence {

// A connection that the broker is asked to make or to go on with.
struct ConnectQuery {
  std::optional<Scope> destination;  // None if the broker has refused it for one of its quotas.
  std::vector<NetScope> addresses;   // Where a host name led.
};

struct ConnectVerdict {
  Verdict verdict;
  std::vector<bool> reachable;  // For each address.
};

class ConnectionService {
 public:
  ConnectionService(const Graph& graph, Committer& committer, DenialFeed& denials)
      : graph_(graph), committer_(committer), denials_(denials) {}

  ConnectVerdict JudgeConnect(const cf_caller& caller, const ConnectQuery& query);

 private:
  const Graph& graph_;
  Committer& committer_;
  DenialFeed& denials_;
  OwnAddresses own_addresses_;
};

}  // namespace capfence
