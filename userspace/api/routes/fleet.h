// What the other routes do when the host is in a fleet. Most of these set `call.later`.
#pragma once

#include "api/router.h"

namespace capfence {

// Whether the operator has named a sandbox of another host. If it is of this one, `name` loses
// the host.
bool IsElsewhere(const Call& call, std::string& name);
bool IsKnownOnlyToFleet(const Call& call, CapabilityId id);

Reply PublishToFleet(Call& call, PolicyFile file, const Publication& request, bool keep_filters);
Reply DelegateElsewhere(Call& call, const std::string& token, const std::string& receiver,
                        const Delegation& request);
Reply RemintForElsewhere(Call& call, const std::string& token, const std::string& receiver);
// Holds back `reply` while another host could honour what the call has ended.
void AwaitOtherHosts(Call& call, Ends ends, const boost::json::object& reply);
// If `error` asks for it, the reply that clears an epoch's first binding and dispatches again.
std::optional<HttpReply> RetryAfterBinding(Backend& backend, const HttpRequest& request,
                                           const Error& error);

}  // namespace capfence
