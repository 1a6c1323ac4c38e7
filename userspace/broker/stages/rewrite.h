// The fourth stage, for one request of any version of HTTP: judges it, and puts secrets into it.
#pragma once

#include "broker/stages/authorise.h"

namespace capfence::broker {

// Checks that the request is for the site, and gives the permits that it and its reply need, all of
// which hold. `host` is its Host or its :authority. Its target must be a path, or `*`.
Task<Guard> JudgeRequest(Session& session, Site& site, Head& request, std::string host);

// Call this with no pause after the guard was last checked, so that it uses the latest values. It
// gives what to take out of the reply, which is null if the site has no secrets.
Result<std::shared_ptr<const Swaps>> RewriteRequest(Site& site, const Guard& guard, Head& request);

}  // namespace capfence::broker
