// Records as text for people, which can neither drive a terminal nor break a line, and as OCSF.
#pragma once

#include <boost/json/object.hpp>
#include <string>
#include <vector>

namespace capfence::audit {

// The items of a list, or else the value as the only one.
std::vector<std::string> ItemsOf(const boost::json::value& value);
// The same, between commas.
std::string Listed(const boost::json::value& value);

// The event, then its fields as NAME=VALUE.
std::string Summary(const boost::json::object& record);
// The same after the record's number and time.
std::string TextLine(const boost::json::object& record);

// As an event of the Open Cybersecurity Schema Framework, in ocsf.cc.
// docs/reference/audit-records.md has the mapping.
boost::json::object ToOcsf(const boost::json::object& record, std::string_view hostname);

}  // namespace capfence::audit
