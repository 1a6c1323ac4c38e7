// Records as text for people. Nothing that comes out can drive a terminal or break a line.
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

}  // namespace capfence::audit
