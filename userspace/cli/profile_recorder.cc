#include "cli/profile_recorder.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <sstream>

#include "base/files.h"
#include "base/text.h"
#include "cli/output/report.h"
#include "cli/profile.h"
#include "client/call.h"
#include "policy/policy.h"
#include "policy/scope.h"
#include "protocol/audit.h"
#include "protocol/sandboxes.h"
#include "protocol/status.h"

namespace capfence::cli {
namespace {

namespace json = boost::json;

struct RecordedUses {
  Uses uses;
  uint64_t missed = 0;
};

Result<RecordedUses> ReadUses(const v1::Client& client, const std::string& sandbox,
                              uint64_t after) {
  RecordedUses seen;
  for (bool more = true; more;) {
    CF_ASSIGN(const auto page, Call(client, protocol::kReadAudit, {after, sandbox}));
    for (const v1::Object& record : v1::Internals::Wrap(page.json).Children("records")) {
      const std::string event = record.Text("event");
      if (event != "waived" && event != "retention_gap") continue;
      const auto grant = GrantFor(record.Text("class"), record.Text("object"));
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

}  // namespace

Result<ProfileRecorder> ProfileRecorder::Prepare(const v1::Client& client,
                                                 const std::string& profile,
                                                 const std::string& path) {
  CF_TRY(CheckName("profile", profile));
  CF_ASSIGN(const auto status, Call(client, protocol::kGetStatus));
  if (!status.audit_seq) return Fail(Code::kForbidden, "only the operator can learn a profile");
  ProfileRecorder recorder;
  recorder.profile_ = profile;
  recorder.path_ = path;
  recorder.first_seq_ = *status.audit_seq;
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

Result<> ProfileRecorder::Write(const v1::Client& client, const std::string& sandbox,
                                bool as_json) const {
  CF_ASSIGN(const auto view, Call(client, protocol::kGetSandbox, {sandbox}));
  CF_ASSIGN(const RecordedUses seen, ReadUses(client, sandbox, first_seq_));
  CF_ASSIGN(const auto status, Call(client, protocol::kGetStatus));
  if (status.audit_stuck.value_or(false)) {
    return Fail(Code::kSystem, "the audit log can't be written, so what was used is not known");
  }
  CF_ASSIGN(const auto ports, EphemeralPorts());
  const std::vector<Grant> grants = Generalise(
      seen.uses, {[this](const std::string& path) { return AgeOf(path, start_); }, ports});
  const uint64_t missed = seen.missed + view.lost_observations;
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
