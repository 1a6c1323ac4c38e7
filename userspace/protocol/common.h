// What the requests and replies of several operations share.
#pragma once

#include "protocol/operation.h"

namespace capfence::protocol {

struct Empty {};
CF_DESCRIBE(Empty, (), ())

struct Terms {
  Strings except;
  std::optional<std::string> ttl;
  bool delegable = true;
};
CF_DESCRIBE(Terms, (), (except, ttl, delegable), {"except", "Scopes to leave out."},
            {"ttl", "Expires after this long, such as 90s, 10m or 1h30m."})

struct PausedProcess {
  uint64_t pid = 0;
  std::string sandbox;
};
CF_DESCRIBE(PausedProcess, (), (pid, sandbox), {"pid", "", {.least = 1}})

// The reply to a change that can take access away. The router fills in `paused`.
struct Committed {
  uint64_t fence = 0;
  Omittable<std::vector<PausedProcess>> paused;
};
CF_DESCRIBE(Committed, (), (fence, paused), {"fence", "", kFenceNumber},
            {"paused",
             "The processes of this host that could still have written through a mapped file. "
             "Absent if there are none."})

// The same, for a change that other hosts of a fleet may have to commit too.
struct FleetCommitted : Committed {
  Omittable<Strings> hosts;
  Omittable<Strings> lapsed;
};
CF_DESCRIBE(FleetCommitted, (Committed), (hosts, lapsed),
            {"hosts",
             "The hosts that have committed it. Only on admin.sock, and if the change went to a "
             "fleet."},
            {"lapsed",
             "Comes with hosts. These have lost their leases, and commit it before they get new "
             "ones."})

// The body of every error. base/problem.cc writes it.
struct Problem {
  std::string title;
  uint64_t status = 0;
  std::string code;
  std::string detail;
  bool retryable = false;
  Omittable<uint64_t> token_epoch, receiver_epoch, epoch, line, retry_after_ms;
  Omittable<Strings> missing, sandboxes, syscalls, hosts;
  Omittable<std::string> file, host;
};
CF_DESCRIBE(
    Problem, (),
    (title, status, code, detail, retryable, token_epoch, receiver_epoch, epoch, missing, sandboxes,
     syscalls, file, line, retry_after_ms, host, hosts),
    {"",
     "Nothing has changed, except with unconfirmed. The fields after retryable depend on the "
     "code."},
    {"code", "", {.shared_schema = "Code"}}, {"detail", "For people."},
    {"retryable", "Whether it can succeed later, or after the step that the code calls for."},
    {"token_epoch", "Of epoch_mismatch."}, {"receiver_epoch", "Of epoch_mismatch."},
    {"epoch",
     "Of stale_epoch, epoch_changed and epoch_not_later, and of unconfirmed if it was published."},
    {"missing", "Of prerequisite_missing.", kClassName},
    {"sandboxes", "Of force_required and filter_outdated."}, {"syscalls", "Of filter_outdated."},
    {"file", "Of bad_policy."}, {"line", "Of bad_policy."}, {"retry_after_ms", "Of rate_limited."},
    {"host", "The other host that refused, or that could not be reached."},
    {"hosts", "Of unconfirmed: those that were not heard from."})

}  // namespace capfence::protocol
