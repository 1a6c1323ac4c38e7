// capfence grant
#include "base/text.h"
#include "cli/commands/root.h"
#include "cli/flags/grants.h"
#include "cli/output/cap_views.h"
#include "cli/profiles/apply.h"
#include "client/call.h"

namespace capfence::cli {
namespace {

struct GrantFlags {
  std::string sandbox;
  GrantsFlags grants;
};

Result<Report> GrantToSandbox(const Context& context, const GrantFlags& flags) {
  GrantsFlags typed = flags.grants;
  CF_TRY(ApplyProfiles(context.client, AccessOptions(typed)));
  CF_ASSIGN(const protocol::Grants grants, ReadGrants(typed));
  CF_ASSIGN(const auto reply, Call(context.client, protocol::kGrant, {{flags.sandbox}, grants}));
  return Report{reply.json,
                fmt::format("Granted {} at fence {}.\n\n{}",
                            Count(reply.capabilities.size(), "capability", "capabilities"),
                            reply.fence, TableOf(reply.capabilities))};
}

}  // namespace

Command GrantCommand() {
  const auto flags = std::make_shared<GrantFlags>();
  return {"grant",
          "Give a running sandbox more, in one commit",
          "agent --ro ~/docs --connect example.com:443",
          Bind(GrantToSandbox, flags),
          {{"NAME", &flags->sandbox}},
          AccessOptions(flags->grants)};
}

}  // namespace capfence::cli
