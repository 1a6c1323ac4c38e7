// Facts and errors as JSON.
#pragma once

#include <boost/json/object.hpp>

#include "base/error.h"

namespace capfence {

void AddFacts(boost::json::object& object, const std::vector<Fact>& facts);

// The body of an application/problem+json reply.
std::string ProblemText(const Error& error);

}  // namespace capfence
