#include "launch/container_paths.h"

#include <algorithm>
#include <sstream>

#include "base/files.h"
#include "base/paths.h"
#include "base/text.h"

namespace capfence::launch {

std::string EncodeMountList(const MountList& mounts) {
  std::string text;
  for (const auto& [inside, host] : mounts) text.append(inside + '\0').append(host + '\0');
  return text;
}

Result<std::string> HostPathOf(const std::string& path, const MountList& mounts) {
  const auto top = std::find_if(mounts.rbegin(), mounts.rend(),
                                [&](const auto& mount) { return IsWithin(path, mount.first); });
  const auto is_hosts_already = [&](const auto& mount) {
    return mount.second.size() > 1 && IsWithin(path, mount.second);
  };
  if (top == mounts.rend() ||
      ((top->first == "/" || top->second.empty()) && std::ranges::any_of(mounts, is_hosts_already)))
    return path;
  if (top->second.empty()) {
    return Fail(
        Code::kBadScope,
        "{} is in memory of the container's own, which has no path on the host and so can't "
        "be granted: use a volume, or a folder of the container's root",
        Quote(path));
  }
  if (path == top->first) return top->second;
  return (top->second == "/" ? "" : top->second) +
         path.substr(top->first == "/" ? 0 : top->first.size());
}

Result<std::string> HostPathOf(const std::string& path) {
  std::istringstream fields(ReadFile(kInsideMountList).value_or(""));
  MountList mounts;
  for (std::string inside, host;
       std::getline(fields, inside, '\0') && std::getline(fields, host, '\0');)
    mounts.emplace_back(inside, host);
  return HostPathOf(path, mounts);
}

}  // namespace capfence::launch
