// A real controller, store and audit log in this process, over maps in plain memory. It has no
// hooks, so it shows what the daemon does and nothing about enforcement.
#pragma once

#include "audit/log.h"
#include "controller/controller.h"
#include "metrics/metrics.h"
#include "tests/unit/kernel/memory_maps.h"
#include "tests/unit/store/scratch.h"

namespace capfence {

// A test says what it has, and reads what it was asked to do.
struct ScriptedKernel : Kernel {
  const std::string& pin_dir() const override { return pins; }
  Result<> RestorePins() override { return {}; }
  Result<uint32_t> IssuePass(const cf_pass& pass) override {
    passes.push_back(pass);
    return passes.size();
  }
  Result<> ProveEnforcement() const override { return Fail(Code::kUnsupportedHost, "no hooks"); }
  size_t CapacityOf(const char*) const override { return 0; }
  Result<std::vector<TaggedTask>> ListTasks() const override { return tasks; }
  void KillTasks(const std::set<SandboxId>& sandboxes) const override {
    killed.insert(sandboxes.begin(), sandboxes.end());
  }
  std::vector<PausedProcess> Sweep(const std::set<SandboxId>& sandboxes, Fence) override {
    swept.insert(sandboxes.begin(), sandboxes.end());
    return to_pause;
  }
  void UnpauseAllowed() override {}
  std::vector<PauseNotice> TakePauseNotices() override { return {}; }
  bool ExpectLaunch(const PendingLaunch& launch) override {
    launches.push_back(launch);
    return true;
  }
  std::vector<PendingLaunch> TakeExecutedLaunches() override { return std::exchange(launches, {}); }
  std::set<SandboxId> TakeDetachedTerminals() override { return {}; }
  std::vector<std::pair<cf_address_key, cf_host_name>> ListHostNames() const override;
  Result<> PutHostName(const cf_address_key& key, const cf_host_name& name) override;
  void RemoveHostName(const cf_address_key& key) override;
  const Containers& containers() const override { return listed_containers; }
  Result<uint32_t> AddContainer(const Container& container, const Texts&) override {
    return listed_containers.emplace(listed_containers.size() + 1, container).first->first;
  }
  Result<> UpdateContainer(uint32_t number, const Container& container) override {
    listed_containers.at(number) = container;
    return {};
  }
  void DropEndedLaunches() override {}
  void DropStaleHandovers() override {}
  void RemoveOrphanedIpc() override {}

  std::string pins = "/pins";
  std::vector<TaggedTask> tasks;
  std::vector<PausedProcess> to_pause;
  std::vector<PendingLaunch> launches;
  std::vector<cf_pass> passes;
  Containers listed_containers;
  mutable std::set<SandboxId> killed;
  std::set<SandboxId> swept;
  std::map<std::string, std::pair<cf_address_key, cf_host_name>> host_names;  // By the key's bytes.
};

// Methods that return no Result throw a refusal.
class NativeHost {
 public:
  explicit NativeHost(const Limits& limits = {.sandboxes = 16, .scopes = 256, .policy_rules = 64});

  // Drops the daemon's memory as a crash does, and starts another on the same files and maps.
  void Restart();

  Controller& controller() const { return *daemon_->controller; }
  const Graph& graph() const { return controller().state.graph; }
  const AuditLog& log() const { return daemon_->log; }
  Metrics& metrics() const { return daemon_->metrics; }
  const Sandbox& Named(std::string_view name) const { return *Must(graph().FindSandbox(name)); }
  Requester As(std::string_view sandbox) const { return {Principal::Agent(Named(sandbox))}; }
  static Requester Operator() { return {Principal::Operator()}; }

  // Each with no base profile. A name with a slash is made by its parent.
  Result<Change> TryCreate(const std::string& name, const Texts& grants = {});
  SandboxId Create(const std::string& name, const Texts& grants = {});
  void Revoke(CapabilityId id);
  CapabilityId Mint(std::string_view holder, const Texts& scopes, Class cls = Class::kNetConnect);
  Change Apply(std::string text);
  // Has the maps and the kernel say that the sandbox has a task.
  void AddTask(std::string_view sandbox);

  // The records of the audit log with this event, or all of them.
  std::vector<boost::json::object> Records(std::string_view event = "") const;

  ScratchDir dir;
  MemoryMaps maps;
  ScriptedKernel kernel;

 private:
  struct Daemon {
    AuditLog log;
    Metrics metrics{log};
    std::optional<HostResources> resources;
    std::optional<State> state;
    std::optional<Controller> controller;
  };

  Limits limits_;
  std::unique_ptr<Daemon> daemon_;
};

}  // namespace capfence
