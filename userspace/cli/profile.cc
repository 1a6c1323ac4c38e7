#include "cli/profile.h"

#include <algorithm>
#include <boost/json/serialize.hpp>
#include <map>

#include "base/text.h"

namespace capfence::cli {
namespace {

using Paths = std::set<std::string>;

constexpr size_t kMostSiblings = 6;

std::string FolderOf(const std::string& path) {
  return path.substr(0, std::max<size_t>(path.rfind('/'), 1));
}

// These folders hold too much to be granted whole just to shorten a profile.
bool IsTooBroad(const std::string& folder) {
  const std::string above = FolderOf(folder);
  return above == "/" || above == "/home" || above == "/var" || above == "/run/user";
}

// A file that the command made may have another name next time, so this gives the folder instead.
std::string StablePath(std::string path, const HostFacts& host) {
  if (path == "/" || host.age_of(path) == Age::kOlder) return path;
  while (FolderOf(path) != "/" && host.age_of(FolderOf(path)) != Age::kOlder) {
    path = FolderOf(path);
  }
  std::string folder = FolderOf(path);
  const bool temporary = folder == "/tmp" || folder == "/var/tmp";
  const bool stays = IsTooBroad(folder) && !temporary && host.age_of(path) == Age::kNew;
  return stays || folder == "/" ? path : folder;
}

Paths Outermost(const Paths& paths) {
  Paths outermost;
  for (const std::string& path : paths) {
    bool covered = false;
    for (std::string above = path; !covered && above != "/";) {
      covered = paths.contains(above = FolderOf(above));
    }
    if (!covered) outermost.insert(path);
  }
  return outermost;
}

// The deepest folders go first, so that a busy one doesn't pull in those above it.
Paths Merge(Paths paths) {
  paths = Outermost(paths);
  std::map<std::string, size_t, std::greater<>> grants_beneath;
  for (const std::string& path : paths) ++grants_beneath[FolderOf(path)];
  for (const auto& [folder, count] : grants_beneath) {
    if (IsTooBroad(folder)) continue;
    if (count > kMostSiblings) paths.insert(folder);
    grants_beneath[FolderOf(folder)] += count > kMostSiblings ? 1 : count;
  }
  return Outermost(paths);
}

// If the command served on a port that the kernel chose, the next run will get another.
NetScope WidenEphemeralPort(NetScope endpoint, const Uses& uses, const HostFacts& host) {
  const auto [first, last] = host.ephemeral_ports;
  const bool served = std::ranges::any_of(uses, [&](const auto& use) {
    return use.first == Class::kNetBind &&
           std::get<NetScope>(use.second).first_port == endpoint.first_port;
  });
  if (served && endpoint.first_port >= first && endpoint.first_port <= last) {
    endpoint.first_port = first;
    endpoint.last_port = last;
  }
  return endpoint;
}

}  // namespace

std::vector<Grant> Generalise(const Uses& uses, const HostFacts& host) {
  Uses kept;
  std::map<Class, Paths> places;
  for (const auto& [cls, scope] : uses) {
    if (const auto* place = std::get_if<PathScope>(&scope)) {
      places[cls].insert(StablePath(place->path, host));
    } else if (const auto* endpoint = std::get_if<NetScope>(&scope)) {
      kept.emplace(cls, WidenEphemeralPort(*endpoint, uses, host));
    } else {
      kept.emplace(cls, scope);
    }
  }
  for (const auto& [cls, paths] : places) {
    for (const std::string& path : Merge(paths)) kept.emplace(cls, PathScope{path});
  }
  std::vector<Grant> grants;
  for (const auto& [cls, scope] : kept) grants.push_back({cls, scope});
  return grants;
}

// A JSON string is a TOML one too.
std::string ProfileText(std::string_view name, const std::vector<Grant>& grants) {
  const bool bare = name.find('.') == std::string_view::npos;
  std::string text = fmt::format("[profiles.{0}{1}{0}]\ngrants = [\n", bare ? "" : "\"", name);
  for (const Grant& grant : grants) {
    const std::string printable = Printable(FormatGrant(grant));
    text += fmt::format("  {},\n", boost::json::serialize(boost::json::string_view(printable)));
  }
  return text + "]\n";
}

}  // namespace capfence::cli
