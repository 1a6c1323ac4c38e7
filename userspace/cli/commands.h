// The commands. Each one asks the daemon, and words its reply.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "cli/output/report.h"
#include "cli/parser.h"
#include "client/client.h"
#include "client/internals.h"
#include "policy/class.h"

namespace capfence::cli {

// host_commands.cc
Result<Report> Status(const Client& client);
Report Doctor(const Arguments& arguments);
Result<Report> ListKeys(const Client& client);
Result<Report> ChangeKeys(const Client& client, const Arguments& arguments);  // Rotate or retire.
Result<Report> Metrics(const Client& client);

// fleet_commands.cc
Result<Report> FleetStatus(const Client& client);
Result<Report> RemoveHost(const Client& client, const Arguments& arguments);
std::string SpreadText(const v1::Spread& reply);  // Empty if no other host was concerned.

// audit_commands.cc
Result<> StreamAudit(const Client& client, const Arguments& arguments, bool as_json);
Result<Report> VerifyAudit(const Client& client, const Arguments& arguments);

// why.cc
Result<Report> Why(const Client& client, const Arguments& arguments);

// policy_commands.cc
Result<Report> CheckPolicy(const Arguments& arguments);
Result<Report> DiffPolicy(const Client& client, const Arguments& arguments);
Result<Report> PublishPolicy(const Client& client, const Arguments& arguments);  // Or apply.
Result<Report> ListEpochs(const Client& client);
Result<Report> ShowEpoch(const Client& client, const Arguments& arguments);

// sandbox_commands.cc
Result<Report> CreateSandbox(const Client& client, const Arguments& arguments);  // For `run` too.
Result<Report> ListSandboxes(const Client& client, const Arguments& arguments);
Result<Report> ShowSandbox(const Client& client, const Arguments& arguments);
Result<Report> Check(const Client& client, const Arguments& arguments);
Result<Report> ActOnSandboxes(const Client& client, const Arguments& arguments,
                              std::string_view action, std::string_view done);

// vm_commands.cc
Result<Report> BindVsock(const Client& client, const Arguments& arguments);
Result<> ReadHostFile(const Arguments& arguments);
Result<Report> WriteHostFile(const Arguments& arguments);
Result<Report> OfferProxy(const Arguments& arguments);  // Until it fails.

// cap_commands.cc
Result<Report> Mint(const Client& client, const Arguments& arguments);
Result<Report> Delegate(const Client& client, const Arguments& arguments);
Result<Report> Remint(const Client& client, const Arguments& arguments);
Result<Report> Verify(const Client& client, const Arguments& arguments);
Result<Report> Revoke(const Client& client, const Arguments& arguments);
Result<Report> ShowCapability(const Client& client, const Arguments& arguments);
Result<Report> ListCapabilities(const Client& client, const Arguments& arguments);
Result<Report> DrawCapabilities(const Client& client, bool as_dot = false);

// What the sandbox commands share with those. `classes` are the ones being granted.
Result<v1::Terms> ReadTerms(const TermsFlags& terms, ClassSet classes,
                            const v1::Strings& trees = {});
Result<> AddTerms(const TermsFlags& terms, ClassSet classes, boost::json::object& request);
std::string CapabilityTable(const boost::json::object& reply);

}  // namespace capfence::cli
