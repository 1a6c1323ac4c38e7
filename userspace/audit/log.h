// The audit log, as the daemon's thread sees it: events go in, and pages of records come out.
#pragma once

#include <boost/json/object.hpp>
#include <memory>
#include <string>
#include <vector>

#include "audit/forwarder.h"
#include "audit/options.h"
#include "audit/reader.h"
#include "audit/writer.h"
#include "graph/events.h"

namespace capfence {

class AuditLog : public EventSink {
 public:
  static Result<AuditLog> Open(const std::string& path, const AuditOptions& options = {});

  const std::string& path() const { return writer_.path(); }
  // The last record that has reached the file.
  const audit::Head& written() const { return writer_.written(); }

  bool stuck() const { return stuck_; }

  void Add(const Event& event) override;
  bool Flush() override;
  size_t waiting_bytes() const override { return writer_.queued_bytes(); }
  uint64_t last_seq() const override { return added_.seq; }
  Fence last_fence() const override { return last_fence_; }

  Result<AuditPage> Read(const AuditQuery& query) const {
    return audit::ReadPage(path(), query, written().seq);
  }

 private:
  void Forward(const std::string& name, audit::Sink sink);

  audit::LogWriter writer_;
  audit::Head added_;
  Fence last_fence_ = 0;
  bool stuck_ = false;
  std::vector<std::unique_ptr<audit::Forwarder>> forwarders_;
};

}  // namespace capfence
