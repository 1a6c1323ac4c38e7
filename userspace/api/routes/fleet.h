// What the other routes do when the host is in a fleet. Most of their replies come later.
#pragma once

#include "api/route.h"

namespace capfence {

// Whether the operator has named a sandbox of another host. If it is of this one, `name` loses
// the host.
bool IsElsewhere(const Call& call, std::string& name);
// Whether it revokes a capability that only another host holds.
bool IsKnownOnlyToFleet(const Call& call, const RestrictionRequest& request);

AnyReply PublishToFleet(const Call& call, PolicyFile file, const Publication& request,
                        bool keep_filters);
AnyReply DelegateElsewhere(const Call& call, const std::string& token, const std::string& receiver,
                           const Delegation& request);
AnyReply RemintForElsewhere(const Call& call, const std::string& token,
                            const std::string& receiver);

// Holds back the reply to a restriction while another host could honour what it has ended. A repeat
// of a request no longer knows `ended`.
AnyReply AwaitOtherHosts(const Call& call, const RestrictionRequest& request,
                         const std::optional<std::vector<CapabilityId>>& ended,
                         boost::json::object reply);

// For a commit that was refused until the other hosts have marked its epoch as bound.
bool AwaitsBinding(const Error& error);
HttpReply RetryAfterBinding(const Backend& backend, const Error& error,
                            std::function<HttpReply()> retry);

}  // namespace capfence
