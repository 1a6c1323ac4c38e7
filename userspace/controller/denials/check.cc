#include "controller/denials/check.h"

#include <capfence/special.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include <algorithm>
#include <filesystem>

#include "base/deadline.h"
#include "base/paths.h"
#include "base/text.h"
#include "graph/grants.h"
#include "policy/destination.h"

namespace capfence {
namespace {

enum class Treatment : uint8_t { kByPlace, kByName, kFree, kForbidden };

uint32_t FileSystemAt(std::string path) {
  struct statfs mount{};
  while (statfs(path.c_str(), &mount) != 0 && path != "/") {
    path.resize(std::max<size_t>(path.rfind('/'), 1));
  }
  return static_cast<uint32_t>(mount.f_type);
}

Treatment TreatProc(std::string_view path, Class cls, const std::vector<int>& own_pids) {
  const std::string_view rest = path.substr(std::min(path.size(), sizeof("/proc")));
  const std::string_view top = rest.substr(0, rest.find('/'));
  const auto pid = ParseUnsigned(top);
  const bool network =
      fmt::format("{}/", rest.substr(top.size())).find("/net/") != std::string::npos;
  if ((network || rest.ends_with("/autogroup")) && cls == Class::kFsWrite)
    return Treatment::kForbidden;
  if (top == "self" || top == "thread-self") return Treatment::kFree;
  if (pid) return std::ranges::count(own_pids, *pid) > 0 ? Treatment::kFree : Treatment::kForbidden;
  if (cls == Class::kFsWrite) return Treatment::kForbidden;
  return rest.empty() ? Treatment::kFree : Treatment::kByPlace;
}

Treatment TreatFile(const struct stat& file) {
  const uint32_t device = CF_DEVICE(major(file.st_rdev), minor(file.st_rdev));
  if (!S_ISCHR(file.st_mode))
    return S_ISBLK(file.st_mode) ? Treatment::kByName : Treatment::kByPlace;
  if (device == CF_PTMX_DEVICE) return Treatment::kFree;
  return cf_is_harmless_device(device) != 0 ? Treatment::kByPlace : Treatment::kByName;
}

Result<Treatment> Treat(const std::string& path, Class cls, SandboxId sandbox,
                        const std::vector<TaggedTask>& tasks) {
  const uint32_t magic = FileSystemAt(path);
  if (cf_is_closed(magic) != 0 || (cls == Class::kFsWrite && cf_holds_settings(magic) != 0)) {
    return Treatment::kForbidden;
  }
  if (magic != PROC_SUPER_MAGIC) {
    struct stat file{};
    return stat(path.c_str(), &file) == 0 ? TreatFile(file) : Treatment::kByPlace;
  }
  std::vector<int> own_pids;
  for (const TaggedTask& task : tasks) {
    if (task.sandbox == sandbox) own_pids.push_back(task.pid);
  }
  return TreatProc(path, cls, own_pids);
}

ScopeSet Loopback() {
  return {*ParseScopes(Class::kNetBind, {"127.0.0.0/8", "0.0.0.0", "[::]/127"}, Use::kAllow, {}),
          {}};
}

Result<Scope> ParseObject(Class cls, const std::optional<std::string>& text) {
  if (TakesScope(cls) != text.has_value()) {
    return Fail(Code::kBadScope, "{} takes {} object", NameOf(cls), text ? "no" : "an");
  }
  if (!text) return WholeScope{};
  if (cls == Class::kNetConnect || cls == Class::kNetBind) return ParseDestination(cls, *text);
  CF_ASSIGN(auto scopes, ParseScopes(cls, {*text}, Use::kAllow, FollowLinkInTime));
  const auto* name = std::get_if<AbstractScope>(&scopes.front());
  if (name != nullptr && name->any) return Fail(Code::kBadScope, "@* is not one socket");
  return std::move(scopes.front());
}

// Each symlink that opening `path` goes through, in turn.
Result<std::vector<PathScope>> LinksOn(const std::string& path) {
  CF_ASSIGN(const std::vector<std::string> spellings, SpellingsOf(path, FollowLink));
  std::vector<PathScope> links;
  for (const std::string& spelling : std::span(spellings).first(spellings.size() - 1)) {
    std::filesystem::path link;
    std::error_code absent;
    for (const auto& name : std::filesystem::path(spelling)) {
      link /= name;
      if (is_symlink(link, absent)) break;
    }
    links.push_back({link});
  }
  return links;
}

Result<std::optional<Prediction>> CheckLinks(const Graph& graph, const Sandbox& sandbox, Class cls,
                                             const std::string& text) {
  CF_ASSIGN(const Scope written, ParseScope(cls, text, Use::kAllow));
  const std::string& path = std::get<PathScope>(written).path;
  CF_ASSIGN(const auto links,
            WithDeadline("resolve " + Quote(path), [path] { return LinksOn(path); }));
  for (const PathScope& link : links) {
    for (const Class needed : {cls == Class::kFsExec ? Class::kFsRead : cls, cls}) {
      if (const auto denial = JudgeLink(graph, sandbox, needed, link, BootNow()))
        return Prediction{link, *denial};
    }
  }
  return std::nullopt;
}

}  // namespace

Result<Prediction> PredictVerdict(const State& state, const Kernel& kernel, const Sandbox& sandbox,
                                  Class cls, const std::optional<std::string>& text) {
  CF_ASSIGN(const Scope object, ParseObject(cls, text));
  Treatment treatment = Treatment::kByPlace;
  if (const auto* place = std::get_if<PathScope>(&object)) {
    if (place->prefix) return Fail(Code::kBadScope, "{} is not one file", Quote(*text));
    if (cls != Class::kUnixConnect) {
      CF_ASSIGN(const std::optional<Prediction> hidden,
                CheckLinks(state.graph, sandbox, cls, *text));
      if (hidden) return *hidden;
    }
    CF_ASSIGN(auto tasks, kernel.ListTasks());
    CF_ASSIGN(treatment,
              WithDeadline("look at " + Quote(place->path),
                           [path = place->path, cls, id = sandbox.id, tasks = std::move(tasks)] {
                             return Treat(path, cls, id, tasks);
                           }));
    const auto holds = [&](const std::string& folder) { return IsWithin(place->path, folder); };
    if (cls == Class::kUnixConnect ? place->path == state.paths.admin_socket
                                   : std::ranges::any_of(state.paths.private_folders, holds)) {
      treatment = Treatment::kForbidden;
    }
    if (cls == Class::kUnixConnect && place->path == state.paths.agent_socket)
      treatment = Treatment::kFree;
  }
  if (sandbox.network != 0 && Contains(Loopback(), object)) treatment = Treatment::kFree;
  if (treatment == Treatment::kFree) return Prediction{object, {cls}};
  if (treatment == Treatment::kForbidden) return Prediction{object, {cls, "isolation"}};

  const bool by_name = treatment == Treatment::kByName;
  const BootTime now = BootNow();
  Verdict verdict = Judge(state.graph, sandbox, cls, object, by_name, now);
  if (cls == Class::kFsExec) {  // A program must be readable too.
    const Verdict reading = Judge(state.graph, sandbox, Class::kFsRead, object, by_name, now);
    if (verdict.allowed() && !reading.allowed()) verdict = reading;
    verdict.grantable = verdict.grantable && (reading.allowed() || reading.grantable);
  }
  return Prediction{object, verdict};
}

}  // namespace capfence
