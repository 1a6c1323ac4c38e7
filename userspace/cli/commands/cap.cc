// capfence cap
#include <unistd.h>

#include <algorithm>

#include "base/files.h"
#include "base/text.h"
#include "cli/commands/root.h"
#include "cli/flags/grants.h"
#include "cli/flags/scopes.h"
#include "cli/output/cap_views.h"
#include "client/call.h"
#include "protocol/capabilities.h"

namespace capfence::cli {
namespace {

struct CapFlags {
  std::string capability;  // A token or an id.
  std::string sandbox, cls;
  Words scopes;
  TermsFlags terms;
  bool remint = false, dot = false;
};

Result<std::string> ReadToken(const std::string& typed) {
  constexpr size_t kMostBytes = 4096;
  if (typed != "-") return Escape(typed);
  Result<std::string> line = ReadAll(STDIN_FILENO, "standard input", kMostBytes);
  if (!line) {
    const bool too_long = line.error().code == Code::kLimit;
    return Fail(too_long ? Code::kMalformed : Code::kBadRequest, "no token: {}",
                line.error().detail);
  }
  if (line->ends_with('\n')) line->pop_back();
  if (line->ends_with('\r')) line->pop_back();
  return Escape(*line);
}

Result<> CheckIsId(const std::string& typed) {
  if (!typed.starts_with("cf1_")) return {};
  return Fail(Code::kBadRequest, "this takes an ID, not a token; `capfence cap verify` gives it");
}

// A scope such as "secrets" is read by the capability's class, which only the daemon knows. If the
// daemon won't say, any class will do: the delegation then fails, and reports why.
ClassSet ClassesToDelegate(const v1::Client& client, const std::string& token,
                           const CapFlags& flags) {
  if (std::ranges::none_of(flags.scopes, NeedsClass) &&
      std::ranges::none_of(flags.terms.except, NeedsClass)) {
    return AnyClass();
  }
  const auto class_of = [](const protocol::Capability& found) { return ParseClass(found.cls); };
  const Result<Class> cls = token.starts_with("cap_")
                                ? Call(client, protocol::kGetCapability, {token}).and_then(class_of)
                                : Call(client, protocol::kVerify, {token}).and_then(class_of);
  return cls ? Only(*cls) : AnyClass();
}

Report DescribeCapability(const boost::json::object& capability) {
  return {capability,
          ShowFields(capability, {"id", "parent", "origin", "host", "holder", "holder_mode",
                                  "class", "scopes", "except", "usable", "usable_except", "epoch",
                                  "state", "expires", "delegable", "fence", "token"})};
}

Result<Report> MintCapability(const Context& context, const CapFlags& flags) {
  CF_ASSIGN(const Class cls, ParseClass(flags.cls));
  CF_ASSIGN(const Words scopes, ScopeTexts(Only(cls), flags.scopes));
  CF_ASSIGN(const protocol::Terms terms, ReadTerms(flags.terms, Only(cls)));
  const protocol::MintRequest request{terms, Escape(flags.sandbox), std::string(NameOf(cls)),
                                      scopes};
  CF_ASSIGN(const auto reply, Call(context.client, protocol::kMint, request));
  return DescribeCapability(reply.json);
}

Result<Report> DelegateCapability(const Context& context, const CapFlags& flags) {
  CF_ASSIGN(const std::string token, ReadToken(flags.capability));
  const ClassSet classes = ClassesToDelegate(context.client, token, flags);
  CF_ASSIGN(const Words scopes, ScopeTexts(classes, flags.scopes));
  CF_ASSIGN(const protocol::Terms terms, ReadTerms(flags.terms, classes, scopes));
  protocol::DelegateRequest request{terms, token, Escape(flags.sandbox)};
  if (!scopes.empty()) request.scopes = scopes;
  request.remint = flags.remint;
  CF_ASSIGN(const auto reply, Call(context.client, protocol::kDelegate, request));
  return DescribeCapability(reply.json);
}

Result<Report> RemintToken(const Context& context, const CapFlags& flags) {
  CF_ASSIGN(const std::string token, ReadToken(flags.capability));
  CF_ASSIGN(const auto reply,
            Call(context.client, protocol::kRemint, {token, Escape(flags.sandbox)}));
  return DescribeCapability(reply.json);
}

Result<Report> VerifyToken(const Context& context, const CapFlags& flags) {
  CF_ASSIGN(const std::string token, ReadToken(flags.capability));
  CF_ASSIGN(const auto reply, Call(context.client, protocol::kVerify, {token}));
  return Report{reply.json, ShowFields(reply.json, {"valid", "id", "holder", "holder_mode", "class",
                                                    "scopes", "except", "usable", "usable_except",
                                                    "epoch", "state", "expires"})};
}

Result<Report> RevokeCapability(const Context& context, const CapFlags& flags) {
  CF_TRY(CheckIsId(flags.capability));
  CF_ASSIGN(const auto reply, Call(context.client, protocol::kRevoke, {flags.capability}));
  const std::string text =
      reply.revoked == 0
          ? fmt::format("{} was already revoked.\n", Printable(reply.id))
          : fmt::format("Revoked {} at fence {}.\n",
                        Count(reply.revoked, "capability", "capabilities"), reply.fence);
  return Report{reply.json, text + CommitText(reply)};
}

Result<Report> ShowCapability(const Context& context, const CapFlags& flags) {
  CF_TRY(CheckIsId(flags.capability));
  CF_ASSIGN(const auto reply, Call(context.client, protocol::kGetCapability, {flags.capability}));
  return DescribeCapability(reply.json);
}

Result<Report> ListCapabilities(const Context& context, const CapFlags& flags) {
  CF_ASSIGN(auto list, Call(context.client, protocol::kListCapabilities, {IfGiven(flags.sandbox)}));
  return Report{std::move(list.json), TableOf(list.capabilities)};
}

Result<Report> DrawCapabilities(const Context& context, const CapFlags& flags) {
  CF_ASSIGN(auto list, Call(context.client, protocol::kListCapabilities));
  return Report{std::move(list.json), (flags.dot ? DotOf : TreeOf)(list.capabilities)};
}

}  // namespace

Command CapCommand() {
  const auto flags = std::make_shared<CapFlags>();
  const Operand token = {"TOKEN", &flags->capability};
  const Operand id = {"ID", &flags->capability};
  const Options delegation = {
      {"--to", "[HOST:]NAME", &flags->sandbox, "The sandbox that receives it", true},
      {"--scope", "SCOPE", &flags->scopes, "Pass on only this (default: all of it)"},
      {"--remint", "", &flags->remint, "First re-mint the token under the receiver's epoch"},
  };
  std::vector<Command> commands = {
      {"mint",
       "Give a sandbox a new capability",
       "agent net:connect 10.1.0.0/16:443 --ttl 10m",
       Bind(MintCapability, flags),
       {{"NAME", &flags->sandbox}, {"CLASS", &flags->cls}, {"SCOPE", &flags->scopes, false}},
       TermsOptions(flags->terms)},
      {"delegate",
       "Pass a capability, or part of it, to a sandbox",
       "- --to helper --scope 10.1.0.5:443 <token.txt",
       Bind(DelegateCapability, flags),
       {{"TOKEN|ID", &flags->capability}},
       delegation + TermsOptions(flags->terms)},
      {"remint",
       "Get a token for a capability under another sandbox's epoch",
       "- --for helper <token.txt",
       Bind(RemintToken, flags),
       {token},
       {{"--for", "[HOST:]NAME", &flags->sandbox, "The sandbox that is to receive it", true}}},
      {"revoke",
       "Revoke a capability and all that was delegated from it",
       "cap_5f0c2a9e41d7b386",
       Bind(RevokeCapability, flags),
       {id},
       {},
       "revoking"},
      {"list",
       "List the capabilities of a sandbox, or of all",
       "agent",
       Bind(ListCapabilities, flags),
       {{"NAME", &flags->sandbox, false}}},
      {"show",
       "Show a capability and its token",
       "cap_5f0c2a9e41d7b386",
       Bind(ShowCapability, flags),
       {id}},
      {"tree",
       "Draw who delegated what to whom",
       "--dot | dot -Tsvg >graph.svg",
       Bind(DrawCapabilities, flags),
       {},
       {{"--dot", "", &flags->dot, "Print it for Graphviz"}}},
      {"verify",
       "Check that a token is authentic and still good",
       "- <token.txt",
       Bind(VerifyToken, flags),
       {token}},
  };
  return {.name = "cap",
          .summary = "Mint, delegate and revoke capabilities",
          .example = "mint agent net:connect 127.0.0.1:8080",
          .subcommands = std::move(commands)};
}

}  // namespace capfence::cli
