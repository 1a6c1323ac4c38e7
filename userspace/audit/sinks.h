// The system's logs, as sinks. Both can block, and both fail if nothing is there to take a record.
#pragma once

#include <boost/json/object.hpp>
#include <string>
#include <vector>

#include "audit/forwarder.h"

namespace capfence::audit {

// journald.cc
std::vector<std::string> JournalFields(const boost::json::object& record);  // As NAME=value.
Result<> SendToJournald(const boost::json::object& record);

// linux_audit.cc
std::string LinuxAuditMessage(const boost::json::object& record);
Result<Sink> OpenLinuxAudit();

}  // namespace capfence::audit
