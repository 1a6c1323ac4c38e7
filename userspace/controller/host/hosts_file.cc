#include "controller/host/hosts_file.h"

#include <capfence/names.h>

#include <algorithm>
#include <sstream>

#include "policy/scope_text.h"

namespace capfence {
namespace {

// Otherwise a sandbox that holds `*` would be sent to the broker for each port of loopback.
bool NamesLoopback(const std::string& name, bool beside_localhost) {
  return name.starts_with(kLocalhost) || name.starts_with("ip6-") ||
         (beside_localhost && name.find('.') == std::string::npos);
}

// Lists that block advertisements send their names to 0.0.0.0.
std::optional<NetScope> ParseListedAddress(const std::string& word) {
  if (word.find_first_of("/[") != std::string::npos) return std::nullopt;
  const Result<NetScope> address =
      ParseNet(word.find(':') != std::string::npos ? "[" + word + "]" : word);
  if (!address || address->address == NetScope().address) return std::nullopt;
  return *address;
}

}  // namespace

std::map<NetScope, std::vector<std::string>> ParseHostsFile(std::string_view text) {
  std::map<NetScope, std::vector<std::string>> listed;
  size_t count = 0;
  std::istringstream lines{std::string(text)};
  for (std::string line; count < kMostListedNames && std::getline(lines, line);) {
    line.resize(std::min(line.find('#'), line.size()));
    std::istringstream words(line);
    std::string word;
    const std::optional<NetScope> address = words >> word ? ParseListedAddress(word) : std::nullopt;
    while (address && count < kMostListedNames && words >> word) {
      const Result<HostScope> host = ParseHost(word);
      if (!host || word.find_first_of("*:") != std::string::npos ||
          NamesLoopback(host->name, line.find(kLocalhost) != std::string::npos)) {
        continue;
      }
      std::vector<std::string>& names = listed[*address];
      if (names.size() == CF_NAMES_OF_ADDRESS || std::ranges::count(names, host->name) > 0)
        continue;
      names.push_back(host->name);
      ++count;
    }
  }
  return listed;
}

}  // namespace capfence
