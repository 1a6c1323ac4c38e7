#include "tests/unit/controller/native_host.h"

#include <boost/json/parse.hpp>
#include <fstream>

namespace capfence {
namespace {

std::string BytesOfKey(const cf_address_key& key) {
  return {reinterpret_cast<const char*>(&key), sizeof(key)};
}

}  // namespace

std::vector<std::pair<cf_address_key, cf_host_name>> ScriptedKernel::ListHostNames() const {
  std::vector<std::pair<cf_address_key, cf_host_name>> entries;
  entries.reserve(host_names.size());
  for (const auto& [bytes, entry] : host_names) entries.push_back(entry);
  return entries;
}

Result<> ScriptedKernel::PutHostName(const cf_address_key& key, const cf_host_name& name) {
  host_names[BytesOfKey(key)] = {key, name};
  return {};
}

void ScriptedKernel::RemoveHostName(const cf_address_key& key) {
  host_names.erase(BytesOfKey(key));
}

NativeHost::NativeHost(const Limits& limits) : maps(limits), limits_(limits) { Restart(); }

void NativeHost::Restart() {
  daemon_.reset();
  daemon_.reset(new Daemon{Must(AuditLog::Open(dir / "audit.jsonl"))});
  Store store = Must(Store::Open(dir / "state.db"));
  Maps opened = maps.Open();
  if (opened.config->store_id == 0) {
    Must(store.StartAfresh());
    opened.Format(store.id(), store.fence(), limits_);
    opened.config->records = RecordRate({});
  }
  Must(RenumberIfOvertaken(store, *opened.pending));
  Graph loaded(limits_, Must(store.Load()));
  Keyring keys = Must(store.LoadKeys());
  daemon_->resources.emplace(ScratchFolders(dir / "scratch"), Networks(dir / "networks"), Cgroups(),
                             Must(ProcessWatcher::Create()),
                             Authorities(dir / "authorities", dir / "trust"));
  daemon_->state.emplace(std::move(store), std::move(loaded), std::move(keys),
                         Must(SecretsKey::OpenOrMake(dir / "secrets.key")), std::move(opened),
                         GracePeriod([] { return true; }));
  daemon_->controller.emplace(*daemon_->state, kernel, *daemon_->resources, maps.OpenRing(),
                              daemon_->metrics);
  Must(controller().Recover({}));
}

Result<Change> NativeHost::TryCreate(const std::string& name, const Texts& grants) {
  const size_t slash = name.rfind('/');
  NewSandbox request{{}, name.substr(slash + 1)};
  for (const std::string& grant : grants) request.grants.push_back(Must(ParseGrant(grant)));
  if (slash == std::string::npos)
    return controller().sandboxes.Create(Operator(), request, {.base = false});
  request.giver = &Named(name.substr(0, slash));
  request.epoch = request.giver->epoch;
  return controller().sandboxes.Create(As(request.giver->name), request, {.base = false});
}

SandboxId NativeHost::Create(const std::string& name, const Texts& grants) {
  return Must(TryCreate(name, grants)).sandboxes.front().id;
}

CapabilityId NativeHost::Mint(std::string_view holder, const Texts& scopes, Class cls) {
  return Must(controller().capabilities.Mint(Operator(), holder, cls, scopes, {}))
      .minted.front()
      .id;
}

void NativeHost::Revoke(CapabilityId id) {
  Must(controller().restrictions.Commit(Operator(), {Restriction::Kind::kRevoke, id}));
}

Change NativeHost::Apply(std::string text) {
  return Must(controller().policy.Publish(Operator(), {"policy", std::move(text)},
                                          {.apply = true, .force = true}, false));
}

void NativeHost::AddTask(std::string_view sandbox) {
  const Sandbox& named = Named(sandbox);
  ++controller().state.CountersOf(named).tasks;
  kernel.tasks.push_back({1000, named.id, named.epoch});
}

std::vector<boost::json::object> NativeHost::Records(std::string_view event) const {
  std::vector<boost::json::object> records;
  std::ifstream lines(dir / "audit.jsonl");
  for (std::string line; std::getline(lines, line);) {
    boost::json::object record = boost::json::parse(line).as_object();
    if (event.empty() || record["event"].as_string() == event) records.push_back(std::move(record));
  }
  return records;
}

}  // namespace capfence
