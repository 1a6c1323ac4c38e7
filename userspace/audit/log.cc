#include "audit/log.h"

#include <spdlog/spdlog.h>

#include "base/problem.h"

namespace capfence {

namespace json = boost::json;

Result<AuditLog> AuditLog::Open(const std::string& path, const AuditOptions& options) {
  AuditLog log;
  CF_ASSIGN(log.writer_, audit::LogWriter::Open(path, options));
  log.added_ = log.written();
  log.last_fence_ = log.writer_.fence_at_open();
  if (options.journald) log.Forward("journald", audit::SendToJournald);
  if (options.linux_audit) {
    CF_ASSIGN(audit::Sink sink, audit::OpenLinuxAudit());
    log.Forward("linux-audit", std::move(sink));
  }
  return log;
}

void AuditLog::Forward(const std::string& name, audit::Sink sink) {
  forwarders_.push_back(
      std::make_unique<audit::Forwarder>(name, std::move(sink), path(), written().seq));
}

void AuditLog::Add(const Event& event) {
  last_fence_ = std::max(last_fence_, event.fence);
  json::object record = audit::NewRecord(added_.seq + 1, event.time, event.name, event.fence);
  AddFacts(record, event.facts);
  writer_.Queue(audit::Seal(record, added_));
}

bool AuditLog::Flush() {
  const Result<> flushed = writer_.Flush();
  for (const auto& forwarder : forwarders_) forwarder->Announce(written().seq);
  const bool was_stuck = std::exchange(stuck_, !flushed);
  if (stuck_ && !was_stuck) spdlog::error("{}; records wait until it can", flushed.error().detail);
  if (was_stuck && !stuck_) spdlog::info("{} can be written again", path());
  return !stuck_;
}

}  // namespace capfence
