// Records as events of the Open Cybersecurity Schema Framework. docs/reference/audit-records.md has
// the mapping.
#pragma once

#include <boost/json/object.hpp>
#include <string_view>

namespace capfence::audit {

boost::json::object ToOcsf(const boost::json::object& record, std::string_view hostname);

}  // namespace capfence::audit
