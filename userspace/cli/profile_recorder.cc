#include "cli/profile_recorder.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <sstream>

#include "base/files.h"
#include "base/text.h"
#include "cli/output/report.h"
#include "cli/profile.h"
#include "policy/object.h"
#include "policy/policy.h"

namespace capfence::cli {
namespace {

namespace json = boost::json;

struct Seen {
  Uses uses;
  uint64_t missed = 0;
};

Result<Seen> ReadUses(const Client& client, const std::string& sandbox, uint64_t after) {
  Seen seen;
  for (bool more = true; more;) {
    CF_ASSIGN(
        const json::object page,
        client.Get(
            Target("/v1/audit").Query("after", std::to_string(after)).Query("sandbox", sandbox)));
    for (const json::object* record : ObjectsAt(page, "records")) {
      const std::string_view event = StringAt(*record, "event");
      if (event != "waived" && event != "retention_gap") continue;
      const auto grant = GrantFor(StringAt(*record, "class"), StringAt(*record, "object"));
      if (grant) seen.uses.emplace(grant->cls, grant->scope);
      seen.missed += grant ? 0 : 1;
    }
    after = NumberAt(page, "next");
    more = FlagAt(page, "more");
  }
  return seen;
}

// Where a file system keeps no birth times, the last change has to do.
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

}  // namespace

Result<ProfileRecorder> ProfileRecorder::Prepare(const Client& client, const Arguments& arguments) {
  CF_TRY(CheckName("profile", arguments.profile));
  CF_ASSIGN(const json::object status, client.Get(Target("/v1/status")));
  if (!status.contains("audit_seq"))
    return Fail(Code::kForbidden, "only the operator can learn a profile");
  ProfileRecorder recorder;
  recorder.profile_ = arguments.profile;
  recorder.path_ = arguments.file;
  recorder.first_seq_ = NumberAt(status, "audit_seq");
  if (!recorder.path_.empty()) {
    recorder.file_.Reset(open(recorder.path_.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0644));
    if (!recorder.file_) return FailErrno("open {}", recorder.path_);
  }
  // Files get their times from a clock that lags by up to one tick.
  constexpr useconds_t kTick = 10'000;
  usleep(kTick);
  clock_gettime(CLOCK_REALTIME_COARSE, &recorder.start_);
  return recorder;
}

Result<> ProfileRecorder::Write(const Client& client, const std::string& sandbox,
                                bool as_json) const {
  CF_ASSIGN(const json::object view, client.Get(Target("/v1/sandboxes").Segment(sandbox)));
  CF_ASSIGN(const Seen seen, ReadUses(client, sandbox, first_seq_));
  CF_ASSIGN(const json::object status, client.Get(Target("/v1/status")));
  if (FlagAt(status, "audit_stuck")) {
    return Fail(Code::kSystem, "the audit log can't be written, so what was used is not known");
  }
  CF_ASSIGN(const auto ports, EphemeralPorts());
  const std::vector<Grant> grants = Generalise(
      seen.uses, {[this](const std::string& path) { return AgeOf(path, start_); }, ports});
  const uint64_t missed = seen.missed + NumberAt(view, "lost_observations");
  if (missed != 0) {
    PrintToStderr(fmt::format("capfence: {} went unrecorded, so the profile may lack something\n",
                              Count(missed, "use", "uses")));
  }
  const std::string text = ProfileText(profile_, grants);
  if (file_) {
    if (ftruncate(file_.get(), 0) != 0 && errno != EINVAL) return FailErrno("empty {}", path_);
    CF_TRY(WriteAll(file_.get(), path_, text));
  }
  if (!as_json) return file_ ? Result<>() : Print(text);
  json::array texts;
  for (const Grant& grant : grants) texts.emplace_back(FormatGrant(grant));
  return Print(JsonLine(
      {{"profile", profile_}, {"grants", std::move(texts)}, {"text", text}, {"missed", missed}}));
}

}  // namespace capfence::cli
