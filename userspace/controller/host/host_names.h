// Tells the hooks which host names an address stands for, in cf_host_names. An entry grants
// nothing: the hooks judge its name against what the sandbox holds, at each use.
#pragma once

#include <map>
#include <unordered_map>

#include "controller/kernel.h"
#include "controller/state.h"

namespace capfence {

inline constexpr size_t kMostNamesOfFamily = 4096;

class HostNames {
 public:
  HostNames(const State& state, Kernel& kernel) : state_(state), kernel_(kernel) {}

  // Takes over an earlier daemon's entries, since running programs have their addresses.
  void Recover();

  // An address in 198.18.0.0/15 that stands for `name` in this family, and is no host's.
  Result<NetScope> MakeUpAddress(SandboxId family, const std::string& name);
  // Notes that the family was given this real address for `name`.
  Result<> AddRealAddress(SandboxId family, NetScope address, const std::string& name);
  void Forget(SandboxId family);

  // Reads the file again if it has changed.
  void ReadHostsFile(const std::string& path = "/etc/hosts");
  // Call it when a secret has been added or removed.
  void NoteSecrets();

  // By the first of a name's keys. Both are empty if there is none.
  std::string NameOf(uint64_t key) const;
  std::string ListedName(const NetScope& address) const;  // Its first in /etc/hosts.
  bool IsMadeUp(SandboxId family, const NetScope& address) const;

 private:
  struct Entry {
    std::vector<std::string> names;
    bool made_up = false;
    uint64_t last_use = 0;
  };
  struct Family {
    std::map<NetScope, Entry> entries;
    std::map<std::string, NetScope> made_up;
    size_t names = 0;
    uint32_t last_made_up = 0;
  };
  struct KnownName {
    std::string text;
    size_t users = 0;
  };

  const Entry* Find(SandboxId family, const NetScope& address) const;
  Result<> Write(SandboxId family, const NetScope& address, const Entry& entry, size_t index);
  Result<> Add(SandboxId family, const NetScope& address, const std::string& name, bool made_up);
  void Remember(SandboxId family, const NetScope& address, const std::string& name, bool made_up);
  void Remove(SandboxId family, const NetScope& address);
  void MakeRoom(SandboxId family);
  uint64_t seed() const { return state_.mirror.config().hash_seed; }

  const State& state_;
  Kernel& kernel_;
  std::map<SandboxId, Family> families_;  // With /etc/hosts as family 0.
  std::unordered_map<uint64_t, KnownName> by_key_;
  size_t names_ = 0;
  uint64_t uses_ = 0;
  std::string hosts_file_stamp_;
};

}  // namespace capfence
