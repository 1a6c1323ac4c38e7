#include "api/router.h"
#include "api/views.h"
#include "base/encoding.h"
#include "base/text.h"
#include "kernel/tasks.h"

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
Result<> AddPaths(const std::vector<std::string>& paths, bool writable, NewSandbox& request) {
  for (const std::string& path : paths) {
    CF_ASSIGN(const Scope scope, ParseScope(Class::kFsRead, path, Use::kAllow));
    request.grants.push_back({Class::kFsRead, scope});
    if (writable) request.grants.push_back({Class::kFsWrite, scope});
    request.implied.push_back({Class::kFsExec, scope});
  }
  return {};
}

Result<NewSandbox> ReadNewSandbox(Call& call) {
  Fields& fields = call.fields;
  NewSandbox request{fields.Text("name"), fields.Text("group").value_or(std::string(kDefaultGroup)),
                     fields.Number("epoch"), fields.Texts("profiles")};
  const std::vector<std::string> grants = fields.Texts("grants");
  const std::vector<std::string> read_only = fields.Texts("read_only");
  const std::vector<std::string> read_write = fields.Texts("read_write");
  const bool ends_with_caller = fields.Flag("ends_with_caller");
  CF_ASSIGN(request.terms, FinishWithTerms(fields));
  for (const std::string& text : grants) {
    CF_ASSIGN(Grant grant, ParseGrant(text));
    request.grants.push_back(std::move(grant));
  }
  CF_TRY(AddPaths(read_only, false, request));
  CF_TRY(AddPaths(read_write, true, request));
  if (!ends_with_caller) return request;
  if (call.peer_pid == 0) {
    return Fail(Code::kBadRequest, "the caller is outside the daemon's pid namespace");
  }
  CF_ASSIGN(request.ends_with, IdentifyProcess(call.peer_pid));
  return request;
}

Reply PostSandbox(Call& call) {
  const Extras extras{call.fields.Flag("base", true), call.fields.Flag("scratch")};
  CF_ASSIGN(NewSandbox request, ReadNewSandbox(call));
  return Commit(call, std::bind_front(Created, std::cref(call.controller)),
                [&] { return call.controller.Create(std::move(request), extras); });
}

Reply ListSandboxes(Call& call) {
  const std::optional<std::string> group = call.fields.Text("group");
  CF_TRY(call.fields.Finish());
  const Viewer viewer(call.controller);
  json::array sandboxes;
  for (const auto& [id, sandbox] : call.graph.sandboxes()) {
    if (!sandbox.destroyed() && (!group || sandbox.group == *group)) {
      sandboxes.push_back(viewer.View(sandbox));
    }
  }
  return json::object{{"sandboxes", std::move(sandboxes)}};
}

Reply GetSandbox(Call& call) {
  CF_TRY(call.fields.Finish());
  CF_ASSIGN(const Sandbox* sandbox, call.graph.FindSandbox(call.subject));
  CF_ASSIGN(FiltersInUse filters, call.controller.ListFilters());
  const std::set<EpochNumber>& in_use = filters[sandbox->id];
  Viewer viewer(call.controller);
  json::object view = viewer.View(*sandbox);
  view["capabilities"] = viewer.View(call.graph.HeldBy(sandbox->id));
  view["filter_epoch"] = in_use.empty() ? json::value() : json::value(*in_use.begin());
  return view;
}

Reply PostLaunch(Call& call) {
  CF_TRY(call.fields.Finish());
  CF_ASSIGN(const Launch launch, call.controller.PrepareLaunch(call.subject, call.peer_pid));
  return json::object{{"sandbox_id", launch.ticket.sandbox_id},
                      {"slot", launch.ticket.slot},
                      {"epoch", launch.ticket.epoch},
                      {"filter", EncodeBase64Url(launch.filter)},
                      {"pin_dir", Escape(launch.ticket.pin_dir)},
                      {"scratch", OrNull(Escape(launch.scratch))}};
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

Reply DeleteSandbox(Call& call) {
  CF_TRY(call.fields.Finish());
  return Commit(call, Outcome, [&] { return call.controller.Destroy({{call.subject}}); });
}

Reply PostDestroy(Call& call) {
  const Selection selection = ReadSelection(call.fields);
  CF_TRY(call.fields.Finish());
  return Commit(call, Outcome, [&] { return call.controller.Destroy(selection); });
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
      {"GET", "/v1/sandboxes", ListSandboxes},
      {"POST", "/v1/sandboxes", PostSandbox},
      {"GET", "/v1/sandboxes/{}", GetSandbox},
      {"DELETE", "/v1/sandboxes/{}", DeleteSandbox},
      {"POST", "/v1/sandboxes/{}/launch", PostLaunch},
      {"POST", "/v1/sandboxes/{}/check", PostCheck},
      {"POST", "/v1/actions/destroy", PostDestroy},
      {"POST", "/v1/actions/suspend", PostSuspension<true>},
      {"POST", "/v1/actions/resume", PostSuspension<false>},
      {"POST", "/v1/actions/rebind", PostRebind},
  });
  return kRoutes;
}

}  // namespace capfence
