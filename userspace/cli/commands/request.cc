// capfence ask and capfence request
#include <pwd.h>
#include <unistd.h>

#include <chrono>
#include <set>
#include <thread>

#include "base/clock.h"
#include "base/paths.h"
#include "base/text.h"
#include "cli/commands/root.h"
#include "cli/flags/paths.h"
#include "cli/flags/scopes.h"
#include "cli/output/request_views.h"
#include "client/call.h"
#include "launch/inheritance.h"
#include "protocol/requests.h"
#include "protocol/status.h"

namespace capfence::cli {
namespace {

struct AskFlags {
  std::string cls, reason, wait;
  Words scopes;
};

struct ListFlags {
  bool all = false;
};

struct AnswerFlags {
  std::string id, reason, ttl;
  Words scopes;
};

void Pause() { std::this_thread::sleep_for(std::chrono::milliseconds(250)); }

// A restart of the daemon doesn't end the wait.
Result<> AwaitAnswer(const v1::Client& client, Reply<protocol::AccessRequest>& request,
                     std::chrono::nanoseconds patience) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (request.state == "pending" && std::chrono::steady_clock::now() < deadline) {
    Pause();
    auto now = Call(client, protocol::kGetRequest, {std::to_string(request.id)});
    if (!now && now.error().code != Code::kNoDaemon) return Failure(now.error());
    if (now) request = std::move(*now);
  }
  return {};
}

// A model that was told of ~/docs means the user's home.
Result<> CheckNotInOwnHome(const Words& scopes) {
  const passwd* account = getpwuid(geteuid());
  const std::string home = launch::Variable("HOME");
  if (account == nullptr || home == account->pw_dir || home.size() < 2) return {};
  for (const std::string& scope : scopes) {
    const std::string path = Unescape(scope);
    if (!IsWithin(path, home) || access(path.c_str(), F_OK) == 0) continue;
    return Fail(Code::kBadScope,
                "there is no {}, since ~ is this sandbox's own home. In the user's it would be {}",
                Quote(path), Quote(account->pw_dir + path.substr(home.size())));
  }
  return {};
}

Result<Report> Ask(const Context& context, const AskFlags& flags) {
  CF_ASSIGN(const auto patience,
            flags.wait.empty() ? Result<std::chrono::nanoseconds>() : ParseDuration(flags.wait));
  CF_ASSIGN(const Class cls, ParseClass(flags.cls));
  CF_ASSIGN(const Words scopes, ScopeTexts(Only(cls), flags.scopes));
  if (cls != Class::kUnixConnect) CF_TRY(CheckNotInOwnHome(scopes));
  CF_ASSIGN(auto request, Call(context.client, protocol::kAsk,
                               {std::string(NameOf(cls)), scopes, IfGiven(Escape(flags.reason))}));
  if (!flags.wait.empty() && request.state == "pending" && isatty(STDERR_FILENO) != 0)
    PrintToStderr(OutcomeText(request));
  CF_TRY(AwaitAnswer(context.client, request, patience));
  const bool is_fine =
      request.state == "approved" || (request.state == "pending" && flags.wait.empty());
  const bool gave_up = request.state == "pending" && !is_fine;
  return Report{request.json, (gave_up ? "There is no answer yet. " : "") + OutcomeText(request),
                is_fine ? 0 : 1};
}

std::string WithCommands(const protocol::AccessRequest& request) {
  if (request.state != "pending") return RequestText(request);
  return fmt::format("{0}  To answer: capfence request approve {1}, or deny {1}\n",
                     RequestText(request), request.id);
}

Result<Report> ListRequests(const Context& context, const ListFlags& flags) {
  CF_ASSIGN(const auto list, Call(context.client, protocol::kListRequests, {flags.all}));
  std::string text;
  for (const protocol::AccessRequest& request : list.requests)
    text += (text.empty() ? "" : "\n") + WithCommands(request);
  return Report{list.json, text.empty() ? "No request is waiting.\n" : text};
}

// It shows only the requests that go to the caller. An agent can make and end any number of
// children, and theirs would scroll the others away.
Result<Report> WatchRequests(const Context& context) {
  CF_ASSIGN(const auto status, Call(context.client, protocol::kGetStatus));
  if (!context.as_json) PrintToStderr("Waiting for requests. Ctrl-C ends this.\n");
  for (std::set<uint64_t> shown; true; Pause()) {
    const auto list = Call(context.client, protocol::kListRequests);
    if (!list && list.error().code == Code::kNoDaemon) continue;
    if (!list) return Failure(list.error());
    const std::set<uint64_t> earlier = std::exchange(shown, {});
    for (const protocol::AccessRequest& request : list->requests) {
      if (request.parent.value_or("") != status.sandbox.value_or("")) continue;
      shown.insert(request.id);
      if (earlier.contains(request.id)) continue;
      CF_TRY(Print(context.as_json ? JsonLine(protocol::ToJson(request))
                                   : "\n" + WithCommands(request)));
    }
  }
}

Result<Report> ApproveRequest(const Context& context, const AnswerFlags& flags) {
  CF_ASSIGN(const auto request, Call(context.client, protocol::kGetRequest, {flags.id}));
  CF_ASSIGN(const Class cls, ParseClass(request.cls));
  protocol::Approval approval{{{flags.id}, IfGiven(Escape(flags.reason))}};
  approval.ttl = IfGiven(Escape(flags.ttl));
  if (!flags.scopes.empty()) {
    CF_ASSIGN(approval.scopes, ScopeTexts(Only(cls), flags.scopes));
  }
  if (cls == Class::kFsWrite) {
    CF_ASSIGN(static_cast<protocol::TreeSearch&>(approval),
              SearchTreesAsUser(approval.scopes.value_or(request.scopes)));
  }
  CF_ASSIGN(const auto reply, Call(context.client, protocol::kApproveRequest, approval));
  protocol::AccessRequest granted = reply;
  granted.scopes = reply.granted_scopes;
  granted.warnings = request.warnings;
  return Report{reply.json,
                fmt::format("{}Approved at fence {}. To take it back: capfence cap revoke {}\n",
                            RequestText(granted), reply.fence,
                            Join(reply.capabilities, "; capfence cap revoke "))};
}

Result<Report> DenyRequest(const Context& context, const AnswerFlags& flags) {
  CF_ASSIGN(const auto reply, Call(context.client, protocol::kDenyRequest,
                                   {{flags.id}, IfGiven(Escape(flags.reason))}));
  return Report{reply.json,
                fmt::format("Denied request {} of {}.\n", reply.id, Printable(reply.sandbox))};
}

}  // namespace

Command AskCommand() {
  const auto flags = std::make_shared<AskFlags>();
  return {"ask",
          "From inside a sandbox, ask for more access",
          "net:connect example.com:443 --reason 'to read its docs' --wait 5m",
          Bind(Ask, flags),
          {{"CLASS", &flags->cls}, {"SCOPE", &flags->scopes, false}},
          {{"--reason", "TEXT", &flags->reason, "Say why, to whoever decides"},
           {"--wait", "TIME", &flags->wait,
            "Wait this long for the answer, and fail unless it is approved"}}};
}

Command RequestCommand() {
  const auto list = std::make_shared<ListFlags>();
  const auto flags = std::make_shared<AnswerFlags>();
  const Operand id = {"ID", &flags->id};
  const Option reason = {"--reason", "TEXT", &flags->reason,
                         "Say why, to the sandbox and in the record"};
  std::vector<Command> commands = {
      {"list",
       "List the requests that wait for an answer",
       "",
       Bind(ListRequests, list),
       {},
       {{"--all", "", &list->all, "Also those that are decided"}}},
      {"watch", "Print each new request that is for you, without end", "", WatchRequests},
      {"approve",
       "Grant what a request asks for",
       "57 --ttl 1h",
       Bind(ApproveRequest, flags),
       {id},
       {{"--ttl", "TIME", &flags->ttl, "Expire after this long, such as 90s, 10m or 1h30m"},
        {"--scope", "SCOPE", &flags->scopes, "Grant only this part of it"},
        reason}},
      {"deny",
       "Refuse a request",
       "57 --reason 'use the copy in vendor'",
       Bind(DenyRequest, flags),
       {id},
       {reason}},
  };
  return {.name = "request",
          .summary = "Answer what sandboxes have asked for",
          .example = "watch",
          .subcommands = std::move(commands)};
}

}  // namespace capfence::cli
