// Reads a container's config.json, or the process.json of an exec.
#pragma once

#include <boost/json/value.hpp>

#include "base/error.h"
#include "protocol/containers.h"

namespace capfence::runtime {

inline constexpr std::string_view kOurAnnotations = "io.capfence.";

Result<boost::json::object> ReadJsonObject(const std::string& path);

// These give nothing for a field that is absent or of another type. The runtime refuses the latter.
std::string TextIn(const boost::json::value& object, std::string_view key);
const boost::json::array& ListIn(const boost::json::value& object, std::string_view key);
const boost::json::value& FieldIn(const boost::json::value& object, std::string_view key);
// These make the field if need be.
boost::json::array& ListAt(boost::json::object& object, std::string_view key);
boost::json::object& ObjectAt(boost::json::object& object, std::string_view key);

// Refuses a container that could not be enforced.
Result<> CheckEnforceable(const boost::json::value& spec);
// Fills in what the annotations ask for. `bundle` tells whether Kubernetes made the container.
Result<> ReadAnnotations(const boost::json::value& spec, const std::string& bundle,
                         protocol::ContainerRequest& request);

}  // namespace capfence::runtime
