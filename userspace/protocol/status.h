// What the daemon says of itself.
#pragma once

#include "protocol/common.h"

namespace capfence::protocol {

struct Limits {
  uint64_t sandboxes = 0, scopes = 0, sandbox_scopes = 0, capability_scopes = 0, depth = 0;
  uint64_t policy_bytes = 0, policy_rules = 0, children = 0, family_entries = 0;
};
CF_DESCRIBE(Limits, (),
            (sandboxes, scopes, sandbox_scopes, capability_scopes, depth, policy_bytes,
             policy_rules, children, family_entries))

struct Status {
  std::string version;
  uint64_t fence = 0;
  uint64_t epoch = 0;
  Limits limits;
  Omittable<std::string> sandbox, kernel, pin_dir, audit_log, group;
  Omittable<bool> enforcing, path_caches, audit_stuck;
  Omittable<uint64_t> sandboxes, capabilities, scopes, tasks, lost_records, audit_seq;
};
CF_DESCRIBE(
    Status, (),
    (version, sandbox, group, kernel, enforcing, fence, epoch, sandboxes, capabilities, scopes,
     tasks, lost_records, path_caches, pin_dir, audit_log, audit_seq, audit_stuck, limits),
    {"", "An agent gets sandbox and the required fields. A user gets no counts and no paths."},
    {"epoch", "The latest, or an agent's own, or that of a user's new sandboxes."},
    {"group", "That of a user's new sandboxes."}, {"fence", "", kFenceNumber},
    {"sandbox", "The caller."}, {"enforcing", "Whether the hooks have just denied a probe."},
    {"path_caches", "If false, verdicts are the same but uses of files cost more."},
    {"audit_seq", "The number of the log's last record."},
    {"audit_stuck", "The log can't be written."})

struct OpenApiDocument {};  // As a reply: any JSON object.

inline constexpr Operation<Empty, Status> kGetStatus{"GET", "/v1/status", "getStatus",
                                                     "The epoch, the fence, counts and limits"};
inline constexpr Operation<Empty, PlainText> kGetMetrics{"GET", "/metrics", "getMetrics",
                                                         "Metrics for Prometheus"};
inline constexpr Operation<Empty, OpenApiDocument> kGetOpenApi{"GET", "/v1/openapi.json",
                                                               "getOpenApi", "This document"};

}  // namespace capfence::protocol
