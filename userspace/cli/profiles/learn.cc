#include "cli/profiles/learn.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <boost/json/serialize.hpp>
#include <map>
#include <sstream>

#include "audit/record.h"
#include "base/files.h"
#include "base/paths.h"
#include "base/text.h"
#include "cli/profiles/project.h"
#include "cli/profiles/project_text.h"
#include "client/call.h"
#include "files/credentials.h"
#include "policy/policy.h"
#include "protocol/audit.h"
#include "protocol/sandboxes.h"
#include "protocol/status.h"

namespace capfence::cli {
namespace {

namespace json = boost::json;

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
    if (IsTooBroad(folder) || HoldsCredentials(folder)) continue;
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

struct RecordedUses {
  Uses uses;
  uint64_t missed = 0;
};

Result<RecordedUses> ReadUses(const v1::Client& client, const std::string& sandbox,
                              uint64_t after) {
  RecordedUses seen;
  for (bool more = true; more;) {
    CF_ASSIGN(const auto page, Call(client, protocol::kReadAudit, {after, sandbox}));
    for (const json::value& value : page.records) {
      const json::object* record = value.if_object();
      const std::string_view event = record != nullptr ? audit::TextIn(*record, "event") : "";
      if (event != "waived" && event != "retention_gap") continue;
      const auto grant =
          GrantFor(audit::TextIn(*record, "class"), audit::TextIn(*record, "object"));
      if (grant) seen.uses.emplace(grant->cls, grant->scope);
      seen.missed += grant ? 0 : 1;
    }
    after = page.next;
    more = page.more;
  }
  return seen;
}

// Where a file system keeps no birth times, the time of the last change stands in.
Age AgeOf(const std::string& path, const timespec& start) {
  struct statx file{};
  if (statx(AT_FDCWD, path.c_str(), AT_SYMLINK_NOFOLLOW, STATX_BTIME | STATX_CTIME | STATX_TYPE,
            &file) != 0) {
    return Age::kGone;
  }
  const bool has_birth = (file.stx_mask & STATX_BTIME) != 0;
  if (!has_birth && !S_ISREG(file.stx_mode)) return Age::kOlder;
  const statx_timestamp& time = has_birth ? file.stx_btime : file.stx_ctime;
  return std::pair<int64_t, int64_t>(time.tv_sec, time.tv_nsec) <
                 std::pair(start.tv_sec, start.tv_nsec)
             ? Age::kOlder
             : Age::kNew;
}

Result<std::pair<uint16_t, uint16_t>> EphemeralPorts() {
  CF_ASSIGN(const std::string text, ReadFile("/proc/sys/net/ipv4/ip_local_port_range"));
  std::pair<uint16_t, uint16_t> ports;
  std::istringstream(text) >> ports.first >> ports.second;
  return ports;
}

// What is known before the command starts.
struct Recording : Output {
  bool is_project() const { return std::filesystem::path(path).filename() == kProjectFile; }

  Fd file;  // Not open if the profile goes to standard output.
  uint64_t first_seq = 0;
  timespec start{};
};

Result<> WriteProfile(const Context& context, const Recording& recording,
                      const std::string& sandbox) {
  const v1::Client& client = context.client;
  const Fd& file = recording.file;
  CF_ASSIGN(const auto view, Call(client, protocol::kGetSandbox, {sandbox}));
  CF_ASSIGN(const RecordedUses seen, ReadUses(client, sandbox, recording.first_seq));
  CF_ASSIGN(const auto status, Call(client, protocol::kGetStatus));
  if (status.audit_stuck.value_or(false)) {
    return Fail(Code::kSystem, "the audit log can't be written, so what was used is not known");
  }
  CF_ASSIGN(const auto ports, EphemeralPorts());
  const auto age_of = [&](const std::string& used) { return AgeOf(used, recording.start); };
  const std::vector<Grant> grants = Generalise(seen.uses, {age_of, ports});
  const uint64_t missed = seen.missed + view.lost_observations;
  if (missed != 0) {
    PrintToStderr(fmt::format("capfence: {} went unrecorded, so the profile may lack something\n",
                              Count(missed, "use", "uses")));
  }
  const std::string text =
      recording.is_project() ? ProjectText(recording.typed, grants, std::filesystem::current_path(),
                                           ResolvePath(launch::HomeOf(recording.user)).value_or(""))
                             : ProfileText(recording.profile, grants);
  if (file) {
    if (ftruncate(file.get(), 0) != 0 && errno != EINVAL)
      return FailErrno("empty {}", recording.path);
    CF_TRY(WriteAll(file.get(), recording.path, text));
  }
  if (recording.is_project())
    PrintToStderr("capfence: to read capfence.toml and start using it, run `capfence trust`\n");
  if (!context.as_json) return file ? Result<>() : Print(text);
  json::array texts;
  for (const Grant& grant : grants) texts.emplace_back(FormatGrant(grant));
  return Print(JsonLine({{"profile", recording.profile},
                         {"grants", std::move(texts)},
                         {"text", text},
                         {"missed", missed}}));
}

// A project's file may have been edited since it was learned, so it is never replaced.
Result<> OpenOutput(Recording& recording) {
  namespace fs = std::filesystem;
  std::error_code error;
  if (recording.is_project() && !equivalent(fs::absolute(recording.path).parent_path(), ".", error))
    return Fail(Code::kBadRequest, "run `learn` in the folder that is to have the capfence.toml");
  if (recording.is_project() && fs::exists(recording.path, error) &&
      !fs::is_empty(recording.path, error))
    return Fail(Code::kNameTaken, "there is a capfence.toml already: move it away first");
  return launch::ActAs(recording.is_project() ? recording.user : std::nullopt, [&]() -> Result<> {
    // A clone or a sandbox may have left a link of that name.
    const int links = recording.is_project() ? O_NOFOLLOW : 0;
    recording.file.Reset(
        open(recording.path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | links, 0644));
    return recording.file ? Result<>() : FailErrno("open {}", recording.path);
  });
}

}  // namespace

std::vector<Grant> Generalise(const Uses& uses, const HostFacts& host) {
  Uses kept;
  std::map<Class, Paths> places;
  for (const auto& [cls, scope] : uses) {
    if (const auto* place = std::get_if<PathScope>(&scope)) {
      // One that may hold keys stands apart, so that it can be left out and take no other with it.
      const std::string path = StablePath(place->path, host);
      HoldsCredentials(path) ? void(kept.emplace(cls, PathScope{path}))
                             : void(places[cls].insert(path));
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
    text += fmt::format("  {},\n", json::serialize(json::string_view(printable)));
  }
  return text + "]\n";
}

Result<ProfileWriter> StartRecording(const Context& context, Output output) {
  CF_TRY(CheckName("profile", output.profile));
  CF_ASSIGN(const auto status, Call(context.client, protocol::kGetStatus));
  if (!status.audit_seq)
    return Fail(Code::kForbidden, "a profile is learned only from outside any sandbox");
  const auto recording =
      std::make_shared<Recording>(Recording{std::move(output), Fd(), *status.audit_seq});
  if (!recording->path.empty()) CF_TRY(OpenOutput(*recording));
  // Files get their times from a clock that lags by up to one tick.
  constexpr useconds_t kTick = 10'000;
  usleep(kTick);
  clock_gettime(CLOCK_REALTIME_COARSE, &recording->start);
  return [context, recording](const std::string& sandbox) {
    return WriteProfile(context, *recording, sandbox);
  };
}

}  // namespace capfence::cli
