#include <unistd.h>

#include <algorithm>

#include "base/files.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/flags/scopes.h"
#include "cli/output/cap_views.h"

namespace capfence::cli {
namespace {

namespace json = boost::json;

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

// Any class, if it makes no difference or the daemon won't say. The delegation reports why not.
ClassSet ClassesToDelegate(const v1::Client& client, const std::string& token,
                           const Arguments& arguments) {
  if (std::ranges::none_of(arguments.scopes, NeedsClass) &&
      std::ranges::none_of(arguments.terms.except, NeedsClass)) {
    return AnyClass();
  }
  const auto capability =
      token.starts_with("cap_") ? client.GetCapability(token) : client.Verify(token);
  if (!capability) return AnyClass();
  const Result<Class> cls = ParseClass(capability->class_name());
  return cls ? Only(*cls) : AnyClass();
}

Result<Report> Describe(const v1::Result<v1::Capability>& reply) {
  CF_ASSIGN(const v1::Capability capability, Unwrap(reply));
  const json::object& fields = JsonOf(capability);
  return Report{fields,
                ShowFields(fields, {"id", "parent", "origin", "host", "holder", "holder_mode",
                                    "class", "scopes", "except", "usable", "usable_except", "epoch",
                                    "state", "expires", "delegable", "fence", "token"})};
}

}  // namespace

Result<v1::Terms> ReadTerms(const TermsFlags& terms, ClassSet classes, const v1::Strings& trees) {
  v1::Terms read;
  if (!terms.ttl.empty()) read.Ttl(Escape(terms.ttl));
  if (terms.no_delegate) read.Delegable(false);
  CF_ASSIGN(const v1::Strings except, ExceptionTexts(classes, terms.except, trees));
  if (!except.empty()) read.Except(except);
  return read;
}

Result<> AddTerms(const TermsFlags& terms, ClassSet classes, json::object& request) {
  CF_ASSIGN(const v1::Terms read, ReadTerms(terms, classes));
  for (const auto& field : JsonOf(read)) request[field.key()] = field.value();
  return {};
}

std::string CapabilityTable(const json::object& reply) {
  return TableOf(v1::CapabilityList{v1::Internals::Wrap(reply)}.capabilities());
}

Result<Report> Mint(const Client& client, const Arguments& arguments) {
  CF_ASSIGN(const Class cls, ParseClass(arguments.cls));
  CF_ASSIGN(const v1::Strings scopes, ScopeTexts(Only(cls), arguments.scopes));
  CF_ASSIGN(const v1::Terms terms, ReadTerms(arguments.terms, Only(cls)));
  v1::NewCapability request(Escape(arguments.sandbox), std::string(NameOf(cls)));
  return Describe(client.typed().Mint(request.Scopes(scopes).On(terms)));
}

Result<Report> Delegate(const Client& client, const Arguments& arguments) {
  CF_ASSIGN(const std::string token, ReadToken(arguments.capability));
  const ClassSet classes = ClassesToDelegate(client.typed(), token, arguments);
  CF_ASSIGN(const v1::Strings scopes, ScopeTexts(classes, arguments.scopes));
  CF_ASSIGN(const v1::Terms terms, ReadTerms(arguments.terms, classes, scopes));
  v1::Delegation request(token, Escape(arguments.sandbox));
  if (!scopes.empty()) request.Scopes(scopes);
  return Describe(client.typed().Delegate(request.Remint(arguments.remint).On(terms)));
}

Result<Report> Remint(const Client& client, const Arguments& arguments) {
  CF_ASSIGN(const std::string token, ReadToken(arguments.capability));
  return Describe(client.typed().Remint(token, Escape(arguments.sandbox)));
}

Result<Report> Verify(const Client& client, const Arguments& arguments) {
  CF_ASSIGN(const std::string token, ReadToken(arguments.capability));
  CF_ASSIGN(const v1::Capability capability, Unwrap(client.typed().Verify(token)));
  const json::object& fields = JsonOf(capability);
  return Report{fields, ShowFields(fields, {"valid", "id", "holder", "holder_mode", "class",
                                            "scopes", "except", "usable", "usable_except", "epoch",
                                            "state", "expires"})};
}

Result<Report> Revoke(const Client& client, const Arguments& arguments) {
  CF_TRY(CheckIsId(arguments.capability));
  CF_ASSIGN(const v1::Revocation reply, Unwrap(client.typed().Revoke(arguments.capability)));
  const std::string text =
      reply.revoked() == 0
          ? fmt::format("{} was already revoked.\n", Printable(reply.id()))
          : fmt::format("Revoked {} at fence {}.\n",
                        Count(reply.revoked(), "capability", "capabilities"), reply.fence());
  return Report{JsonOf(reply), text + SpreadText(reply)};
}

Result<Report> ShowCapability(const Client& client, const Arguments& arguments) {
  CF_TRY(CheckIsId(arguments.capability));
  return Describe(client.typed().GetCapability(arguments.capability));
}

Result<Report> ListCapabilities(const Client& client, const Arguments& arguments) {
  CF_ASSIGN(const auto list, Unwrap(client.typed().ListCapabilities(arguments.sandbox)));
  return Report{JsonOf(list), TableOf(list.capabilities())};
}

Result<Report> DrawCapabilities(const Client& client, bool as_dot) {
  CF_ASSIGN(const auto list, Unwrap(client.typed().ListCapabilities()));
  return Report{JsonOf(list), (as_dot ? DotOf : TreeOf)(list.capabilities())};
}

}  // namespace capfence::cli
