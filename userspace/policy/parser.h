// Reads a policy file.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "policy/policy.h"

namespace capfence {

struct ParseOptions {
  std::string file_name = "policy";  // For messages.
  size_t max_bytes = size_t{1} << 20;
  size_t max_rules = 4096;  // Entries of `allow`, `deny` and `grants`, as written. Not syscalls.
  LinkFollower resolve;     // For the paths of `allow` and `deny`. Unset: each names itself.
  size_t max_groups = 256;
  size_t max_inherited_bytes = size_t{32} << 20;  // Each group copies the rules that it inherits.
  bool is_new = true;  // False for a published epoch, which skips the checks for likely mistakes.
  DenyReach deny_reach = DenyReach::kWide;
};

// Fails with `bad_policy` as "FILE:LINE: cause", with the facts `file` and `line`, or with `limit`.
Result<Policy> ParsePolicy(std::string_view text, const ParseOptions& options = {});

// For the text of an epoch that is already published, perhaps by another build or host. It must
// still parse, so this build's quotas and its rules on which calls may be named don't apply.
Result<Policy> ParsePublishedPolicy(std::string_view text, uint64_t epoch, DenyReach deny_reach,
                                    LinkFollower resolve);

// The text of epoch 1, which allows every class in full.
std::string_view DefaultPolicyText();

}  // namespace capfence
