// The audit log, and the latest denials with what would mend them.
#pragma once

#include <boost/json/value.hpp>

#include "protocol/common.h"

namespace capfence::protocol {

struct AuditQuery {
  std::optional<uint64_t> after;
  std::optional<std::string> sandbox;
  std::optional<std::string> group;
  bool follow = false;
};
CF_DESCRIBE(AuditQuery, (), (after, sandbox, group, follow),
            {"after", "Only records with a higher seq."},
            {"follow", "Stream one record per line, without end."})

struct AuditPage {
  std::vector<boost::json::value> records;
  uint64_t next = 0;
  bool more = false;
  uint64_t last = 0;
  std::string head;
};
CF_DESCRIBE(AuditPage, (), (records, next, more, last, head),
            {"records", "", {.shared_schema = "AuditRecord"}},
            {"next", "What to give as `after` for the next page."},
            {"last", "The seq of the log's last record."}, {"head", "That record's hash."})

struct DenialQuery {
  std::optional<std::string> sandbox;
};
CF_DESCRIBE(DenialQuery, (), (sandbox))

struct Denial {
  std::string sandbox;
  uint64_t sandbox_id = 0;
  std::string mode, cls, object, errno_name, reason;
  std::optional<std::string> capability;
  uint64_t pid = 0;
  std::string comm;
  uint64_t count = 0;
  std::string time, explanation;
  bool retry = false;
  std::optional<std::string> command, run_by, flags, ask;
};
CF_DESCRIBE(Denial, (),
            (sandbox, sandbox_id, mode, cls, object, errno_name, reason, capability, pid, comm,
             count, time, explanation, retry, command, run_by, flags, ask),
            {"ask", "The command with which the sandbox itself can ask for it."},
            {"mode", "", kModeName}, {"capability", "", kCapabilityId},
            {"pid", "0 for a microVM's guest on AF_VSOCK."}, {"count", "How often it happened."},
            {"time", "The latest time.", kTime},
            {"retry", "Whether the same call can succeed with nothing more done."},
            {"command", "What would mend it."},
            {"run_by", "Who can run the command.", {"operator parent owner"}},
            {"flags", "What to add to a new run of the same command."})

struct DenialList {
  std::vector<Denial> denials;
  bool audit_stuck = false;
};
CF_DESCRIBE(DenialList, (), (denials, audit_stuck),
            {"audit_stuck", "The log can't be written, so the latest are missing."})

inline constexpr Operation<AuditQuery, AuditPage> kReadAudit{
    "GET", "/v1/audit", "readAudit", "A page of the audit log, or a stream of it", "AuditRecord"};
inline constexpr Operation<DenialQuery, DenialList> kListDenials{
    "GET", "/v1/denials", "listDenials", "The latest denials, and what would mend each"};

}  // namespace capfence::protocol
