// Plans a sandbox's request for more access, and the answer to it. An approval is a mint by the
// sandbox's owner or a delegation by a sandbox above it, with all the checks of those.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "graph/grant_set.h"

namespace capfence {

inline constexpr size_t kMostScopesAsked = 8;
inline constexpr size_t kMostAskedBytes = 1024;  // Of all the scopes of one request.
inline constexpr size_t kMostReasonBytes = 500;
inline constexpr size_t kMostPendingOfSandbox = 8;
inline constexpr size_t kMostPendingOfFamily = 32;  // Beyond this, a child may have only one.
inline constexpr size_t kRequestsKept = 32;         // Of a sandbox, with those that are decided.

std::string_view NameOf(RequestState state);

// Checks a request that the actor is about to make, and gives it with no id. It fails if the epoch
// would allow none of one scope.
Result<AccessRequest> ReadRequest(const Graph& graph, const Principal& actor, Class cls,
                                  const std::vector<std::string>& scopes, std::string reason);
// An earlier request that already answers this one, or null. So asking again bothers nobody.
const AccessRequest* FindSameRequest(const Graph& graph, const AccessRequest& request,
                                     BootTime now);
Result<Change> PlanAsk(const Graph& graph, const Principal& actor, AccessRequest request,
                       BootTime now);

// These find only what the principal may see.
Result<const AccessRequest*> FindRequest(const Graph& graph, const Principal& principal,
                                         uint64_t id);
// Each family's oldest come before any family's second oldest, and so on, and likewise for the
// sandboxes within a family. So no flood moves another's request down the list.
std::vector<const AccessRequest*> ListRequests(const Graph& graph, const Principal& principal,
                                               bool decided_too);

// Whether one of the sandbox's grants leaves out something that it asks for.
bool AsksForWhatIsLeftOut(const Graph& graph, const AccessRequest& request);

// A request that is pending, and that the actor may decide on.
Result<const AccessRequest*> FindRequestToDecide(const Graph& graph, const Principal& actor,
                                                 uint64_t id);
// What its approval grants: `scopes`, or with none all that it asks for. No symlink is followed,
// since the sandbox could change one after the approver has read the request. What the sandbox's
// grants leave out stays out, unless the request names it.
Result<GrantSet> GrantsOfApproval(const Graph& graph, const Principal& actor,
                                  const AccessRequest& request,
                                  const std::vector<std::string>& scopes, Terms terms);
Result<Change> PlanApprove(const Graph& graph, const Principal& actor, const AccessRequest& request,
                           const GrantSet& grants, std::string answer, BootTime now);
// Adds to any change the approval of each pending request whose access it gives, so that a sandbox
// stops waiting however the access came. A change mints for one sandbox only.
void ApproveCoveredRequests(const Graph& graph, BootTime now, Change& change);
Result<Change> PlanDenyRequest(const Graph& graph, const Principal& actor,
                               const AccessRequest& request, std::string answer);

}  // namespace capfence
