// Adds, rotates and removes secrets, and says what a sandbox's programs need in order to use them.
#pragma once

#include "controller/committer.h"
#include "graph/secrets.h"

namespace capfence {

struct SecretEnvironment {
  std::map<std::string, std::string> placeholders;  // By variable.
  std::string trust_folder;                         // Empty if the broker ends no TLS for it.
};

class SecretService {
 public:
  SecretService(const State& state, Committer& committer, Authorities& authorities,
                HostNames& host_names)
      : state_(state), committer_(committer), authorities_(authorities), host_names_(host_names) {}

  Result<Change> Add(const Requester& by, const NewSecret& request);
  Result<Change> Rotate(const Requester& by, std::string_view name, std::string_view value);
  Result<Change> Remove(const Requester& by, std::string_view name);
  void
  RemoveEnded();  // Those whose process has exited. If one can't be, the next call tries again.

  Result<SecretEnvironment> EnvironmentOf(const Sandbox& sandbox);

 private:
  Result<Change> Commit(const Requester& by, Result<Change> plan);

  const State& state_;
  Committer& committer_;
  Authorities& authorities_;
  HostNames& host_names_;
};

}  // namespace capfence
