#include "controller/host/host_names.h"

#include <spdlog/spdlog.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>

#include "base/files.h"
#include "controller/host/hosts_file.h"
#include "kernel/addresses.h"

namespace capfence {
namespace {

constexpr SandboxId kHostsFile = 0;

// The range that RFC 2544 sets aside for benchmarks. Nothing on the internet has such an address.
constexpr uint32_t kFirstMadeUp = 198U << 24 | 18 << 16;
constexpr uint32_t kMadeUpAddresses = 1 << 17;

NetScope WithoutPort(NetScope address) {
  address.first_port = 0;
  address.last_port = UINT16_MAX;
  return address;
}

cf_address_key KeyOf(SandboxId family, const NetScope& address, size_t index) {
  const cf_endpoint endpoint = EndpointOf(address);
  return {family,
          {endpoint.address[0], endpoint.address[1]},
          endpoint.ipv6,
          static_cast<uint32_t>(index)};
}

}  // namespace

void HostNames::Recover() {
  auto entries = kernel_.ListHostNames();
  std::ranges::sort(entries, {}, [](const auto& entry) { return entry.first.index; });
  for (const auto& [key, name] : entries) {
    if (key.family != kHostsFile && state_.graph.KnownSandbox(key.family) == nullptr) {
      kernel_.RemoveHostName(key);
      continue;
    }
    Remember(key.family, WithoutPort(AddressOf({{key.address[0], key.address[1]}, key.ipv6})),
             {name.text, strnlen(name.text, sizeof(name.text))}, name.made_up != 0);
    if (name.made_up == 0) continue;
    uint32_t& last = families_[key.family].last_made_up;
    last = std::max<uint32_t>(last, (key.address[0] >> 32) - kFirstMadeUp);
  }
}

Result<> HostNames::Write(SandboxId family, const NetScope& address, const Entry& entry,
                          size_t index) {
  const std::string& name = entry.names.at(index);
  cf_host_name value{KeysOfHost(seed(), name), entry.made_up, UINT16_MAX, 0};
  name.copy(value.text, sizeof(value.text) - 1);
  for (const auto& [ignored, secret] : state_.graph.secrets()) {
    for (const Scope& host : secret.hosts) {
      if (!Overlap(host, HostScope{name})) continue;
      value.first_secret_port = std::min(value.first_secret_port, HostOf(host)->first_port);
      value.last_secret_port = std::max(value.last_secret_port, HostOf(host)->last_port);
    }
  }
  return kernel_.PutHostName(KeyOf(family, address, index), value);
}

void HostNames::Remember(SandboxId family, const NetScope& address, const std::string& name,
                         bool made_up) {
  Family& known = families_[family];
  Entry& entry = known.entries[address];
  entry.names.push_back(name);
  entry.made_up = made_up;
  entry.last_use = ++uses_;
  if (made_up) known.made_up[name] = address;
  KnownName& counted = by_key_[KeyOfHost(seed(), name, false)];
  counted = {name, counted.users + 1};
  ++known.names;
  ++names_;
}

Result<> HostNames::Add(SandboxId family, const NetScope& address, const std::string& name,
                        bool made_up) {
  Remember(family, address, name, made_up);
  const Entry& entry = families_[family].entries[address];
  Result<> written = Write(family, address, entry, entry.names.size() - 1);
  if (!written) Remove(family, address);
  return written;
}

void HostNames::Remove(SandboxId family, const NetScope& address) {
  Family& known = families_[family];
  const auto removed = known.entries.extract(address);
  const std::vector<std::string>& names = removed.mapped().names;
  for (size_t index = names.size(); index-- > 0;) {
    kernel_.RemoveHostName(KeyOf(family, removed.key(), index));
    if (removed.mapped().made_up) known.made_up.erase(names[index]);
    const uint64_t key = KeyOfHost(seed(), names[index], false);
    if (--by_key_[key].users == 0) by_key_.erase(key);
  }
  known.names -= names.size();
  names_ -= names.size();
}

// A family loses the address that it looked up longest ago. If the map is full, the largest does.
// An open connection goes on, since its socket has a copy of the name's keys.
void HostNames::MakeRoom(SandboxId family) {
  if (families_[family].names < kMostNamesOfFamily) {
    if (names_ - families_[kHostsFile].names < kMostHostNames - kMostListedNames) return;
    family = std::max_element(
                 std::next(families_.find(kHostsFile)), families_.end(),
                 [](const auto& a, const auto& b) { return a.second.names < b.second.names; })
                 ->first;
  }
  const auto last_use = [](const auto& entry) { return entry.second.last_use; };
  Remove(family, std::ranges::min_element(families_[family].entries, {}, last_use)->first);
}

// Addresses are given out in turn, so one is not used again while a program may still have it.
Result<NetScope> HostNames::MakeUpAddress(SandboxId family, const std::string& name) {
  Family& known = families_[family];
  if (const auto found = known.made_up.find(name); found != known.made_up.end()) {
    known.entries.at(found->second).last_use = ++uses_;
    return found->second;
  }
  MakeRoom(family);
  NetScope address;
  do {
    known.last_made_up = known.last_made_up % (kMadeUpAddresses - 2) + 1;
    address = WithoutPort(AddressOf({{uint64_t{kFirstMadeUp + known.last_made_up} << 32}}));
  } while (known.entries.contains(address) || families_[kHostsFile].entries.contains(address));
  CF_TRY(Add(family, address, name, true));
  return address;
}

Result<> HostNames::AddRealAddress(SandboxId family, NetScope address, const std::string& name) {
  address = WithoutPort(address);
  auto& entries = families_[family].entries;
  if (const auto found = entries.find(address); found != entries.end()) {
    Entry& entry = found->second;
    entry.last_use = ++uses_;
    if (std::ranges::count(entry.names, name) > 0) return {};
    if (entry.made_up || entry.names.size() == CF_NAMES_OF_ADDRESS) Remove(family, address);
  }
  MakeRoom(family);
  return Add(family, address, name, false);
}

void HostNames::Forget(SandboxId family) {
  const auto known = families_.find(family);
  if (known == families_.end()) return;
  while (!known->second.entries.empty()) Remove(family, known->second.entries.begin()->first);
  families_.erase(known);
}

void HostNames::ReadHostsFile(const std::string& path) {
  constexpr size_t kLargestFile = size_t{64} << 20;
  struct stat file{};
  stat(path.c_str(), &file);
  std::string stamp = fmt::format("{} {} {} {}", file.st_ino, file.st_size, file.st_ctim.tv_sec,
                                  file.st_ctim.tv_nsec);
  if (std::exchange(hosts_file_stamp_, stamp) == stamp) return;
  const auto listed = ParseHostsFile(ReadFile(path, kLargestFile).value_or(""));
  std::vector<NetScope> changed;
  for (const auto& [address, entry] : families_[kHostsFile].entries) {
    const auto now = listed.find(address);
    // One that has only gained names keeps its entries, so that no connection misses them.
    if (now == listed.end() ||
        std::ranges::mismatch(entry.names, now->second).in1 != entry.names.end())
      changed.push_back(address);
  }
  for (const NetScope& address : changed) Remove(kHostsFile, address);
  for (const auto& [address, names] : listed) {
    const auto& entries = families_[kHostsFile].entries;
    for (size_t i = entries.contains(address) ? entries.at(address).names.size() : 0;
         i < names.size(); ++i) {
      if (const Result<> added = Add(kHostsFile, address, names[i], false); !added)
        return spdlog::warn("{}", added.error().detail);
    }
  }
}

void HostNames::NoteSecrets() {
  for (const auto& [id, family] : families_) {
    for (const auto& [address, entry] : family.entries) {
      for (size_t i = 0; !entry.made_up && i < entry.names.size(); ++i) {
        if (const Result<> written = Write(id, address, entry, i); !written)
          return spdlog::warn("{}", written.error().detail);
      }
    }
  }
}

std::string HostNames::NameOf(uint64_t key) const {
  const auto found = by_key_.find(key);
  return found != by_key_.end() ? found->second.text : "";
}

const HostNames::Entry* HostNames::Find(SandboxId family, const NetScope& address) const {
  const auto known = families_.find(family);
  if (known == families_.end()) return nullptr;
  const auto found = known->second.entries.find(WithoutPort(address));
  return found != known->second.entries.end() ? &found->second : nullptr;
}

std::string HostNames::ListedName(const NetScope& address) const {
  const Entry* entry = Find(kHostsFile, address);
  return entry != nullptr ? entry->names.front() : "";
}

bool HostNames::IsMadeUp(SandboxId family, const NetScope& address) const {
  const Entry* entry = Find(family, address);
  return entry != nullptr && entry->made_up;
}

}  // namespace capfence
