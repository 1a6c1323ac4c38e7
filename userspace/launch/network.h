// A launcher's part in private networks and the proxy.
#pragma once

#include <boost/json/object.hpp>

#include "base/error.h"

namespace capfence::cli {

// Joins the namespace and sets the proxy variables, if the daemon's reply to a launch calls for
// them.
Result<> SetUpNetwork(const boost::json::object& launch);

}  // namespace capfence::cli
