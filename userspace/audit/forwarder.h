// Follows the log on a thread of its own, and hands each record to a sink. However long the sink
// blocks or fails, only that thread waits.
#pragma once

#include <boost/json/object.hpp>
#include <functional>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "base/error.h"

namespace capfence::audit {

// After a failure it gets the same record again.
using Sink = std::function<Result<>(const boost::json::object&)>;

// The system's logs, as sinks. Both can block, and both fail if nothing is there to take a record.
std::vector<std::string> JournalFields(const boost::json::object& record);  // As NAME=value.
Result<> SendToJournald(const boost::json::object& record);
std::string LinuxAuditMessage(const boost::json::object& record);
Result<Sink> OpenLinuxAudit();

class Forwarder {
 public:
  // Resumes from NAME.cursor beside the log. With no such file, it starts after `written`.
  Forwarder(const std::string& name, Sink sink, const std::string& log, uint64_t written);
  Forwarder(const Forwarder&) = delete;
  Forwarder& operator=(const Forwarder&) = delete;
  // Gives the sink a moment to catch up. A thread that is still in the sink then is left behind.
  ~Forwarder();

  // Says that the log has the records up to `written`. It takes no lock.
  void Announce(uint64_t written);

 private:
  class Worker;

  std::shared_ptr<Worker> worker_;
  std::thread thread_;
};

}  // namespace capfence::audit
