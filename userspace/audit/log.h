// The audit log: one JSON object on each line, numbered by `seq`. docs/audit.md gives the format.
#pragma once

#include <boost/json/object.hpp>
#include <optional>
#include <string>
#include <vector>

#include "audit/options.h"
#include "base/fd.h"
#include "controller/events.h"

namespace capfence {

void AddFacts(boost::json::object& object, const std::vector<Fact>& facts);

struct AuditQuery {
  uint64_t after = 0;
  std::optional<std::string> sandbox;
  std::optional<std::string> group;
};

struct AuditPage {
  boost::json::array records;
  uint64_t next = 0;  // The `after` of the next page.
  bool more = false;
};

class AuditLog : public EventSink {
 public:
  static Result<AuditLog> Open(const std::string& path, const AuditOptions& options = {});

  const std::string& path() const { return path_; }

  void Add(const Event& event) override;
  bool Flush() override;
  uint64_t last_seq() const override { return last_seq_; }
  Fence last_fence() const override { return last_fence_; }

  // Reads a bounded stretch of the file, so a page can be empty and still have `more`.
  Result<AuditPage> Read(const AuditQuery& query) const;

 private:
  Result<> FindEnd();
  Result<std::string> ReadAt(uint64_t offset, size_t length) const;
  // The lines that start within `length` bytes of `offset`, each whole.
  Result<std::string> ReadLines(uint64_t offset, size_t length) const;
  Result<uint64_t> OffsetAfter(uint64_t seq) const;
  uint64_t Size() const;

  std::string path_;
  Fd file_;
  uint64_t last_seq_ = 0;
  Fence last_fence_ = 0;
  std::string unwritten_;
  bool stuck_ = false;
};

}  // namespace capfence
