#include "controller/services/requests.h"

#include "graph/requests.h"

namespace capfence {

Result<Change> RequestService::Approve(const Requester& by, const Approval& approval) {
  cleanup_.ForgetOldestDead();
  CF_ASSIGN(const AccessRequest* request, FindRequestToDecide(graph_, by.actor, approval.request));
  CF_ASSIGN(GrantSet grants,
            GrantsOfApproval(graph_, by.actor, *request, approval.scopes, approval.terms));
  Trees trees{.found = approval.found};
  for (const Grant& grant : grants.grants) {
    if (grant.cls == Class::kFsWrite) trees.writable.push_back(grant.scope);
  }
  CF_TRY(ProtectTrees(by.actor, trees, grants));
  CF_ASSIGN(Change plan,
            PlanApprove(graph_, by.actor, *request, grants, approval.answer, BootNow()));
  return capabilities_.CommitGrant(by, grants.giver, std::move(plan));
}

}  // namespace capfence
