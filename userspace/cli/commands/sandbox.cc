// capfence sandbox
#include <filesystem>

#include "base/inside.h"
#include "base/text.h"
#include "cli/commands/root.h"
#include "cli/flags/grants.h"
#include "cli/output/cap_views.h"
#include "cli/profiles/apply.h"
#include "client/call.h"
#include "launch/launch.h"
#include "launch/user.h"
#include "protocol/sandboxes.h"

namespace capfence::cli {
namespace {

struct SandboxFlags {
  std::string name;
  Words names;
  std::string group;
  std::optional<uint64_t> epoch;
  bool keep_filters = false;
  GrantsFlags grants;
};

struct VsockFlags {
  std::string name, path, user;
  std::optional<uint64_t> cid;
  bool unbind = false;
};

struct TapFlags {
  std::string name, device, netns, mac;
  Words addresses;
  bool unbind = false;
};

std::string TapsText(const protocol::Sandbox& sandbox) {
  std::string text;
  for (const protocol::Tap& tap : sandbox.taps) {
    text += fmt::format(
        "Tap {}{}: the guest has {}{}.\n", Printable(tap.device),
        tap.netns ? " in " + Printable(*tap.netns) : "",
        tap.addresses.empty() ? "the addresses that the host routes to it" : Join(tap.addresses),
        tap.mac ? ", and the MAC " + *tap.mac : "");
  }
  return text;
}

std::string HeldText(const Capabilities& held) { return held.empty() ? "" : "\n" + TableOf(held); }

Result<Report> CreateSandbox(const Context& context, const SandboxFlags& flags) {
  GrantsFlags grants = flags.grants;
  CF_TRY(ApplyProfiles(context.client, GrantsOptions(grants)));
  CF_ASSIGN(const std::optional<launch::User> user, grants.home.empty() || IsInSandbox()
                                                        ? Result<std::optional<launch::User>>()
                                                        : launch::ChooseUser(""));
  CF_ASSIGN(protocol::CreateRequest request, MakeCreateRequest(flags.name, grants, user));
  request.epoch = flags.epoch;
  CF_ASSIGN(const auto sandbox, launch::CreateSandbox(context.client, request));
  return Report{sandbox.json, fmt::format("Created {} (id {}) under epoch {} at fence {}.\n{}",
                                          Printable(sandbox.name), sandbox.id, sandbox.epoch,
                                          sandbox.fence, HeldText(sandbox.capabilities))};
}

Result<Report> ListSandboxes(const Context& context, const SandboxFlags& flags) {
  CF_ASSIGN(const auto list,
            Call(context.client, protocol::kListSandboxes, {IfGiven(flags.group)}));
  return Report{list.json, ShowList(list.json, "sandboxes",
                                    {"name", "id", "group", "epoch", "state", "mode", "tasks",
                                     "denials", "stale"})};
}

Result<Report> ShowSandbox(const Context& context, const SandboxFlags& flags) {
  CF_ASSIGN(const auto sandbox, Call(context.client, protocol::kGetSandbox, {flags.name}));
  const std::string fields = ShowFields(
      sandbox.json, {"name", "id", "parent", "group", "epoch", "state", "mode", "stale", "owner",
                     "home", "nested", "private_net", "vsock_cid", "vsock_path",
                     // Its quotas and counts.
                     "max_tasks", "max_memory_bytes", "max_millicpus", "tasks", "unenforced_tasks",
                     "filter_epoch", "denials", "lost_records", "lost_observations"});
  return Report{sandbox.json, fields + TapsText(sandbox) + HeldText(sandbox.capabilities)};
}

Result<protocol::Selection> ReadSelection(const SandboxFlags& flags) {
  if (flags.names.empty() == flags.group.empty()) {
    return Fail(Code::kBadRequest, "give either the names of sandboxes or --group");
  }
  protocol::Selection selection{.group = IfGiven(Escape(flags.group))};
  for (const std::string& name : flags.names) selection.names.push_back(Escape(name));
  return selection;
}

std::string NamesOrCount(const Words& names) {
  constexpr size_t kMostNames = 5;
  if (!names.empty() && names.size() <= kMostNames) return Join(names);
  return Count(names.size(), "sandbox", "sandboxes");
}

// The handler of destroy, suspend or resume. `verb` starts its report.
Handler ActOnSandboxes(const protocol::Operation<protocol::Selection, protocol::Outcome>& operation,
                       std::string_view verb, const std::shared_ptr<SandboxFlags>& flags) {
  return [operation, verb, flags](const Context& context) -> Result<Report> {
    CF_ASSIGN(const protocol::Selection selection, ReadSelection(*flags));
    CF_ASSIGN(const auto reply, Call(context.client, operation, selection));
    const std::string revoking =
        reply.revoked == 0 ? ""
                           : ", revoking " + Count(reply.revoked, "capability", "capabilities");
    return Report{reply.json,
                  fmt::format("{} {} at fence {}{}.\n{}", verb, NamesOrCount(reply.sandboxes),
                              reply.fence, revoking, CommitText(reply))};
  };
}

Result<Report> RebindSandboxes(const Context& context, const SandboxFlags& flags) {
  CF_ASSIGN(const protocol::Selection selection, ReadSelection(flags));
  CF_ASSIGN(const auto reply,
            Call(context.client, protocol::kRebind, {selection, flags.epoch, flags.keep_filters}));
  return Report{reply.json,
                fmt::format("Moved {} to epoch {} at fence {}.\n{}", NamesOrCount(reply.sandboxes),
                            reply.epoch, reply.fence, CommitText(reply))};
}

Result<Report> BindVsock(const Context& context, const VsockFlags& flags) {
  if (int{flags.cid.has_value()} + int{!flags.path.empty()} + int{flags.unbind} != 1) {
    return Fail(Code::kBadRequest, "give one of --cid, --path and --none");
  }
  protocol::VsockRequest request{{flags.name}, flags.cid};
  CF_ASSIGN(const std::optional<launch::User> user, launch::ChooseUser(flags.user));
  if (user) {
    request.uid = user->uid;
    request.gid = user->gid;
  } else if (!flags.unbind) {
    return Fail(Code::kBadRequest,
                "give --user, as whom the guest uses host files: the one that the VMM runs as");
  }
  if (!flags.path.empty()) request.path = Escape(std::filesystem::absolute(flags.path).string());
  CF_ASSIGN(const auto reply, Call(context.client, protocol::kBindVsock, request));
  std::string text = fmt::format("{} {} at fence {}.\n", flags.unbind ? "Unbound" : "Bound",
                                 Printable(reply.name), reply.fence);
  if (!flags.unbind) {
    text += fmt::format("In its guest: export CAPFENCE_SOCKET=vsock:2:{}\n", reply.vsock_port);
  }
  return Report{reply.json, text};
}

Result<Report> BindTap(const Context& context, const TapFlags& flags) {
  if (flags.device.empty() && !flags.unbind)
    return Fail(Code::kBadRequest, "give --device or --none");
  protocol::TapRequest request{{flags.name}, IfGiven(Escape(flags.device))};
  // A bare name is one of `ip netns`.
  if (!flags.netns.empty()) {
    request.netns = Escape(flags.netns.find('/') == std::string::npos
                               ? "/run/netns/" + flags.netns
                               : std::filesystem::absolute(flags.netns).string());
  }
  request.mac = IfGiven(Escape(flags.mac));
  for (const std::string& address : flags.addresses) request.addresses.push_back(Escape(address));
  request.unbind = flags.unbind;
  CF_ASSIGN(const auto reply, Call(context.client, protocol::kBindTap, request));
  return Report{reply.json,
                fmt::format("{} {} {} {} at fence {}.\n{}", flags.unbind ? "Unbound" : "Bound",
                            request.device.value_or("every tap"), flags.unbind ? "from" : "to",
                            Printable(reply.name), reply.fence, TapsText(reply))};
}

}  // namespace

Command SandboxCommand() {
  const auto flags = std::make_shared<SandboxFlags>();
  const auto vsock = std::make_shared<VsockFlags>();
  const auto tap = std::make_shared<TapFlags>();
  const Operand name = {"NAME", &flags->name};
  const Operand names = {"NAME", &flags->names, false};
  const Option group = {"--group", "GROUP", &flags->group,
                        "Every sandbox of this group, not NAMEs"};
  const Option epoch = {"--epoch", "N", &flags->epoch, "Bind to this epoch (default: the latest)"};
  std::vector<Command> commands = {
      {"create",
       "Create a sandbox that lives until it is destroyed",
       "agent --connect 127.0.0.1:8080",
       Bind(CreateSandbox, flags),
       {name},
       Options{epoch} + GrantsOptions(flags->grants)},
      {"list",
       "List the sandboxes",
       "--group canary",
       Bind(ListSandboxes, flags),
       {},
       {{"--group", "GROUP", &flags->group, "Only this group"}}},
      {"show", "Show a sandbox and what it holds", "agent", Bind(ShowSandbox, flags), {name}},
      {"destroy",
       "Revoke all that sandboxes hold, and kill their tasks",
       "agent helper",
       ActOnSandboxes(protocol::kDestroy, "Destroyed", flags),
       {names},
       {group},
       "destroying sandboxes"},
      {"suspend",
       "Deny every capability of sandboxes, killing nothing",
       "--group canary",
       ActOnSandboxes(protocol::kSuspend, "Suspended", flags),
       {names},
       {group}},
      {"resume",
       "End a suspension",
       "agent",
       ActOnSandboxes(protocol::kResume, "Resumed", flags),
       {names},
       {group}},
      {"rebind",
       "Move sandboxes to a later epoch, in one commit",
       "agent --epoch 42",
       Bind(RebindSandboxes, flags),
       {names},
       {group,
        epoch,
        {"--keep-filters", "", &flags->keep_filters,
         "Move sandboxes even if their seccomp filters allow more"}},
       "moving sandboxes"},
      {"vsock",
       "Let a microVM's guest act as a sandbox",
       "vm --cid 3",
       Bind(BindVsock, vsock),
       {{"NAME", &vsock->name}},
       {{"--cid", "N", &vsock->cid, "The guest's CID, with vhost-vsock as in QEMU"},
        {"--path", "PATH", &vsock->path, "The VMM's vsock socket, as in Firecracker"},
        {"--none", "", &vsock->unbind, "End the binding"},
        {"--user", "USER[:GROUP]", &vsock->user,
         "Use host files as this one (default: the invoking user)"}}},
      {"tap",
       "Have a tap device's packets judged as a sandbox's",
       "vm --device tap0",
       Bind(BindTap, tap),
       {{"NAME", &tap->name}},
       {{"--device", "TAP", &tap->device, "The device, which no VMM may have open yet"},
        {"--netns", "NAME|FILE", &tap->netns, "Its network namespace (default: the daemon's)"},
        {"--address", "ADDRESS[/N]", &tap->addresses,
         "One that the guest may have (default: those routed to TAP)"},
        {"--mac", "MAC", &tap->mac, "The guest's. A bridge needs this and --address"},
        {"--none", "", &tap->unbind, "End the binding of TAP, or of all"}}},
  };
  return {.name = "sandbox",
          .summary = "Create, inspect and end sandboxes",
          .example = "create agent --connect 127.0.0.1:8080",
          .subcommands = std::move(commands)};
}

}  // namespace capfence::cli
