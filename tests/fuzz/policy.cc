#include "policy/diff.h"
#include "policy/parser.h"
#include "tests/fuzz/target.h"

namespace capfence {

void Fuzz(std::string_view input) {
  static const Policy kOpen = ParsePolicy(DefaultPolicyText()).value();
  const Result<Policy> policy = ParsePolicy(input);
  if (!policy) {
    const Code code = policy.error().code;
    return Require(code == Code::kBadPolicy || code == Code::kLimit, "a bad policy has its code");
  }
  Require(Diff(*policy, *policy).classes.empty(), "a policy does not differ from itself");
  Require(Narrowed(policy->base, kOpen.base).none(), "the default policy narrows nothing");
}

}  // namespace capfence
