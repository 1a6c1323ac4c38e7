#include <boost/json/serialize.hpp>

#include "api/router.h"
#include "api/views.h"
#include "base/encoding.h"
#include "base/text.h"
#include "graph/verdict.h"
#include "kernel/tasks.h"
#include "policy/host_algebra.h"

namespace capfence {
namespace {

namespace json = boost::json;

json::object Created(const Controller& controller, const Change& change) {
  Viewer viewer(controller, &change);
  std::vector<const Capability*> capabilities;
  capabilities.reserve(change.minted.size());
  for (const Capability& capability : change.minted) capabilities.push_back(&capability);
  json::object view = viewer.View(change.sandboxes.front());
  view["capabilities"] = viewer.View(std::move(capabilities));
  view["fence"] = change.fence;
  return view;
}

// Where the epoch lets nothing run, the paths are still of use for data.
Result<std::vector<Scope>> AddPaths(const std::vector<std::string>& paths, bool writable,
                                    NewSandbox& request) {
  CF_ASSIGN(std::vector<Scope> scopes, ParseScopes(Class::kFsRead, paths, Use::kAllow, {}));
  for (const Scope& scope : scopes) {
    request.grants.push_back({Class::kFsRead, scope});
    if (writable) request.grants.push_back({Class::kFsWrite, scope});
    request.implied.push_back({Class::kFsExec, scope});
  }
  return scopes;
}

Result<> ReadLimit(Fields& fields, const char* name, uint64_t least, uint64_t most,
                   uint64_t& limit) {
  const std::optional<uint64_t> value = fields.Number(name);
  if (value && (*value < least || *value > most)) {
    return Fail(Code::kBadRequest, "\"{}\" is from {} to {}", name, least, most);
  }
  limit = value.value_or(0);
  return {};
}

Result<NewSandbox> ReadNewSandbox(Call& call, Extras& extras) {
  Fields& fields = call.fields;
  const Caller parent = call.caller;
  NewSandbox request{.name = fields.Text("name"),
                     .group = fields.Text("group").value_or(
                         parent != nullptr ? parent->group : std::string(kDefaultGroup)),
                     .epoch = fields.Number("epoch"),
                     .profiles = fields.Texts("profiles"),
                     .parent = parent,
                     .learning = fields.Flag("learn")};
  if (parent != nullptr && !request.epoch) request.epoch = parent->epoch;
  const std::vector<std::string> grants = fields.Texts("grants");
  const std::vector<std::string> read_only = fields.Texts("read_only");
  const std::vector<std::string> read_write = fields.Texts("read_write");
  const bool ends_with_caller = fields.Flag("ends_with_caller");
  CF_TRY(ReadLimit(fields, "max_tasks", 1, uint64_t{1} << 22, request.resources.tasks));
  CF_TRY(ReadLimit(fields, "max_memory_bytes", uint64_t{1} << 20, uint64_t{1} << 52,
                   request.resources.memory_bytes));
  CF_TRY(ReadLimit(fields, "max_millicpus", 10, 10'000'000, request.resources.millicpus));
  CF_ASSIGN(request.terms, FinishWithTerms(fields));
  CF_TRY(CheckGrantCount(call.graph.limits(), grants.size() + read_only.size() + read_write.size(),
                         request.terms));
  for (const std::string& text : grants) {
    CF_ASSIGN(Grant grant, ParseGrant(text));
    request.grants.push_back(std::move(grant));
  }
  CF_ASSIGN(extras.read_only, AddPaths(read_only, false, request));
  CF_ASSIGN(extras.trees, AddPaths(read_write, true, request));
  if (!ends_with_caller) return request;
  CF_ASSIGN(request.ends_with, IdentifyProcess(call.peer.pid));
  return request;
}

Reply PostSandbox(Call& call) {
  Extras extras{call.fields.Flag("base", true),
                call.fields.Flag("scratch"),
                {call.peer.uid, call.peer.gid},
                call.fields.Flag("private_net")};
  CF_ASSIGN(NewSandbox request, ReadNewSandbox(call, extras));
  return Commit(call, std::bind_front(Created, std::cref(call.controller)),
                [&] { return call.controller.Create(std::move(request), extras); });
}

Reply GetSandboxes(Call& call) {
  const std::optional<std::string> group = call.fields.Text("group");
  CF_TRY(call.fields.Finish());
  const Viewer viewer(call.controller);
  json::array sandboxes;
  for (const Sandbox* sandbox : ListSandboxes(call.graph, call.caller)) {
    if (!group || sandbox->group == *group) sandboxes.push_back(viewer.View(*sandbox));
  }
  return json::object{{"sandboxes", std::move(sandboxes)}};
}

Reply GetSandbox(Call& call) {
  CF_TRY(call.fields.Finish());
  CF_ASSIGN(const Sandbox* sandbox, FindSandbox(call.graph, call.caller, call.subject));
  call.controller.DetachTerminals();  // `exec` asks this before it gives the terminal back.
  CF_ASSIGN(const auto tasks, call.controller.Tasks());
  std::set<EpochNumber> in_use;
  size_t unenforced = 0;
  for (const TaggedTask& task : tasks) {
    if (task.sandbox != sandbox->id) continue;
    in_use.insert(task.filter_epoch);
    unenforced += task.enforced ? 0 : 1;
  }
  Viewer viewer(call.controller);
  json::object view = viewer.View(*sandbox);
  view["capabilities"] = viewer.View(call.graph.HeldBy(sandbox->id));
  view["filter_epoch"] = in_use.empty() ? json::value() : json::value(*in_use.begin());
  view["unenforced_tasks"] = unenforced;
  return view;
}

bool NeedsProxy(const Graph& graph, const Sandbox& sandbox) {
  return RootOf(graph, sandbox).network != 0 ||
         std::ranges::any_of(graph.HeldBy(sandbox.id), [](const Capability* held) {
           return held->cls == Class::kNetConnect && !held->revoked() &&
                  HasHosts(held->scopes.allow);
         });
}

bool HasReadOnlyGitConfig(const Graph& graph, const Sandbox& sandbox) {
  for (const Capability* held : graph.HeldBy(sandbox.id)) {
    if (held->cls != Class::kFsWrite || held->revoked()) continue;
    const auto config = std::ranges::find_if(held->scopes.exclude, [](const Scope& scope) {
      const auto* place = std::get_if<PathScope>(&scope);
      return place != nullptr && place->path.ends_with(".git/config");
    });
    if (config != held->scopes.exclude.end())
      return !Judge(graph, sandbox, Class::kFsWrite, *config, false, BootNow()).allowed();
  }
  return false;
}

Reply PostLaunch(Call& call) {
  const std::optional<std::string> enforce_at = call.fields.Text("enforce_at");
  CF_TRY(call.fields.Finish());
  CF_ASSIGN(const Launch launch,
            call.controller.PrepareLaunch(call.subject, call.peer.pid, call.caller, enforce_at));
  const Sandbox& sandbox = call.graph.sandboxes().at(launch.ticket.sandbox_id);
  const uint64_t own_network = RootOf(call.graph, sandbox).network;
  json::object reply = {{"sandbox_id", launch.ticket.sandbox_id},
                        {"slot", launch.ticket.slot},
                        {"epoch", launch.ticket.epoch},
                        {"filter", EncodeBase64Url(launch.filter)},
                        {"scratch", OrNull(Escape(launch.scratch))},
                        {"private_net", own_network != 0}};
  if (HasReadOnlyGitConfig(call.graph, sandbox)) reply["read_only_git_config"] = true;
  if (call.listeners != nullptr && NeedsProxy(call.graph, sandbox)) {
    CF_ASSIGN(reply["proxy_port"], call.listeners->OpenProxy(sandbox));
    reply["proxy_network"] =
        own_network != 0 ? own_network : call.controller.callers().proxy().network;
  }
  if (call.caller == nullptr) {
    reply["pin_dir"] = Escape(launch.ticket.pin_dir);
    if (own_network != 0) reply["network_file"] = Escape(launch.network);
    return reply;
  }
  // An agent's task has a filter already, and needs a second only if that refuses more.
  const Epochs& epochs = call.graph.epochs();
  if (epochs.all().contains(call.peer.filter_epoch) &&
      Dropped(epochs.SyscallsOf(call.peer.filter_epoch), epochs.SyscallsOf(launch.ticket.epoch))
          .empty()) {
    reply["filter"] = nullptr;
  }
  return reply;
}

Result<Vsock> ReadVsock(Fields& fields) {
  constexpr uint64_t kFirstCid = 3;  // Those below are the hypervisor's and the host's.
  const std::optional<uint64_t> cid = fields.Number("cid");
  const std::optional<std::string> path = fields.Text("path");
  const std::optional<uint64_t> uid = fields.Number("uid");
  const std::optional<uint64_t> gid = fields.Number("gid");
  CF_TRY(fields.Finish());
  if (cid && path) return Fail(Code::kBadRequest, "give a CID or a path, not both");
  if (!cid && !path) return Vsock();
  if (cid && (*cid < kFirstCid || *cid >= UINT32_MAX)) {
    return Fail(Code::kBadRequest, "a guest's CID is from {} to {}", kFirstCid, UINT32_MAX - 1);
  }
  if (uid.value_or(UINT32_MAX) >= UINT32_MAX || gid.value_or(UINT32_MAX) >= UINT32_MAX) {
    return Fail(Code::kBadRequest,
                "give the uid and the gid that the guest is to use host files as");
  }
  Vsock vsock{static_cast<uint32_t>(cid.value_or(0)), "", static_cast<uint32_t>(*uid),
              static_cast<uint32_t>(*gid)};
  if (!path) return vsock;
  CF_ASSIGN(const PathScope written, MakePathScope(Unescape(*path)));
  const size_t slash = written.path.rfind('/');
  CF_ASSIGN(const auto spellings,
            SpellingsOf(written.path.substr(0, std::max<size_t>(slash, 1)), FollowLinkInTime));
  const std::string& folder = spellings.back();
  vsock.path = (folder == "/" ? "" : folder) + written.path.substr(slash);
  return vsock;
}

Reply PostVsock(Call& call) {
  CF_ASSIGN(const Vsock vsock, ReadVsock(call.fields));
  const auto render = [&](const Change& change) {
    json::object view = Viewer(call.controller).View(change.sandboxes.front());
    if (call.listeners != nullptr) view["vsock_port"] = call.listeners->vsock_port();
    view["fence"] = change.fence;
    return view;
  };
  const auto listen = [&](const Sandbox& bound) {
    return call.listeners != nullptr ? call.listeners->OpenVsock(bound) : Result<>();
  };
  return Commit(call, render,
                [&] { return call.controller.BindVsock(call.subject, vsock, listen); });
}

Reply PostCheck(Call& call) {
  const std::string class_name = call.fields.Required("class");
  const std::optional<std::string> object = call.fields.Text("object");
  CF_TRY(call.fields.Finish());
  CF_ASSIGN(const Class cls, ParseClass(class_name));
  CF_ASSIGN(const Sandbox* sandbox, call.graph.FindSandbox(call.subject));
  CF_ASSIGN(const Prediction prediction, call.controller.Check(*sandbox, cls, object));
  const Verdict& verdict = prediction.verdict;
  const char* error = verdict.capability != 0 ? "EACCES" : "EPERM";
  return json::object{
      {"allowed", verdict.allowed()},
      {"sandbox", sandbox->name},
      {"class", NameOf(verdict.cls)},
      {"object", OrNull(FormatScope(prediction.object))},
      {"errno", OrNull(verdict.allowed() ? "" : error)},
      {"reason", OrNull(verdict.reason)},
      {"capability", OrNull(verdict.capability != 0 ? FormatCapabilityId(verdict.capability) : "")},
      {"grantable", verdict.grantable},
      {"epoch", sandbox->epoch},
      {"fence", call.graph.fence()}};
}

json::object Outcome(const Change& change) {
  json::array names;
  for (const Sandbox& sandbox : change.sandboxes) names.emplace_back(sandbox.name);
  return {
      {"sandboxes", std::move(names)}, {"revoked", change.revoked.size()}, {"fence", change.fence}};
}

json::object Moved(const Change& change) {
  json::object outcome = Outcome(change);
  outcome.erase("revoked");
  outcome["epoch"] = change.sandboxes.front().epoch;
  return outcome;
}

Selection ReadSelection(Fields& fields) { return {fields.Texts("names"), fields.Text("group")}; }

template <Restriction::Kind kKind>
Result<UrgentRequest> RestrictUrgently(Fields& fields, const std::string& subject) {
  UrgentRequest request{
      .kind = kKind,
      .selection = subject.empty() ? ReadSelection(fields) : Selection{{subject}},
      .render = [](const Change& change) { return json::serialize(Outcome(change)); }};
  CF_TRY(fields.Finish());
  return request;
}

Reply DeleteSandbox(Call& call) {
  CF_TRY(call.fields.Finish());
  return Commit(call, Outcome,
                [&] { return call.controller.Destroy({{call.subject}}, call.caller); });
}

Reply PostDestroy(Call& call) {
  const Selection selection = ReadSelection(call.fields);
  CF_TRY(call.fields.Finish());
  return Commit(call, Outcome, [&] { return call.controller.Destroy(selection, call.caller); });
}

template <bool kSuspended>
Reply PostSuspension(Call& call) {
  const Selection selection = ReadSelection(call.fields);
  CF_TRY(call.fields.Finish());
  return Commit(call, Outcome, [&] { return call.controller.SetSuspended(selection, kSuspended); });
}

Reply PostRebind(Call& call) {
  const Selection selection = ReadSelection(call.fields);
  const std::optional<EpochNumber> epoch = call.fields.Number("epoch");
  const bool keep_filters = call.fields.Flag("keep_filters");
  CF_TRY(call.fields.Finish());
  return Commit(call, Moved,
                [&] { return call.controller.Rebind(selection, epoch, keep_filters); });
}

}  // namespace

std::span<const Route> SandboxRoutes() {
  static constexpr auto kRoutes = std::to_array<Route>({
      {"GET", "/v1/sandboxes", GetSandboxes, Audience::kAgentsToo},
      {"POST", "/v1/sandboxes", PostSandbox, Audience::kAgentsToo},
      {"GET", "/v1/sandboxes/{}", GetSandbox, Audience::kAgentsToo},
      {"DELETE", "/v1/sandboxes/{}", DeleteSandbox, Audience::kAgentsToo, Ends::kSandboxes,
       RestrictUrgently<Restriction::Kind::kDestroy>},
      {"POST", "/v1/sandboxes/{}/launch", PostLaunch, Audience::kAgentsToo},
      {"POST", "/v1/sandboxes/{}/check", PostCheck},
      {"POST", "/v1/sandboxes/{}/vsock", PostVsock},
      {"POST", "/v1/actions/destroy", PostDestroy, Audience::kAgentsToo, Ends::kSandboxes,
       RestrictUrgently<Restriction::Kind::kDestroy>},
      {"POST", "/v1/actions/suspend", PostSuspension<true>, Audience::kOperator, Ends::kNothing,
       RestrictUrgently<Restriction::Kind::kSuspend>},
      {"POST", "/v1/actions/resume", PostSuspension<false>},
      {"POST", "/v1/actions/rebind", PostRebind},
  });
  return kRoutes;
}

}  // namespace capfence
