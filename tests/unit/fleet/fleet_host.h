// One daemon of a fleet: a Fleet over a NativeHost, stepped as the daemon's loop steps it.
#pragma once

#include "api/router.h"
#include "fleet/fleet.h"
#include "tests/unit/api/no_listeners.h"
#include "tests/unit/controller/native_host.h"
#include "tests/unit/graph/world.h"

namespace capfence::fleet {

inline constexpr BootTime kLease = 10 * kSecond;
inline constexpr BootTime kTick = kSecond / 10;
inline constexpr size_t kRecordsPerSnapshot = 16;

class FleetHost {
 public:
  FleetHost(const std::string& name, Dialer dial);

  Result<> TryStart();
  void Start() { Must(TryStart()); }
  void Stop();    // As SIGKILL does. The maps stay, and with them the lease.
  void Reboot();  // Only fleet.db stays.
  bool Step();    // Returns whether the fleet had asked for it.

  const std::string& name() const { return name_; }
  std::string state_dir() const { return dir_ / "."; }
  Fleet& fleet() const { return *fleet_; }
  NativeHost& native() const { return *native_; }
  const Graph& graph() const { return native_->graph(); }
  MemberId id() const { return controller().fleet.incarnation(); }
  Position position() const { return fleet_->Summarize().position; }
  std::string Problem() const { return fleet_->Summarize().problem.value_or(""); }
  uint64_t Metric(std::string_view name) const;
  bool HoldsLease() const { return graph().lease() > BootNow(); }
  EpochNumber LatestEpoch() const { return graph().epochs().Latest().number; }
  EpochNumber EpochOf(std::string_view sandbox) const { return native_->Named(sandbox).epoch; }
  std::string_view State(CapabilityId id) const;  // As the API shows it.
  std::string TokenOf(CapabilityId id) const;
  Texts Reports() const;  // The `change` of each `fleet` record, and its `host` if it has one.

  void Serve(const HttpRequest& request, const SendReply& send);

  // Commits on this host alone. Mint gives to the sandbox "task".
  Result<Change> TryCreate(const std::string& name) { return native_->TryCreate(name); }
  Result<Change> TryRebind(const std::string& sandbox);
  Result<CapabilityId> TryDelegate(CapabilityId id, std::string_view sandbox);
  CapabilityId Mint(Class cls = Class::kNetConnect, const Texts& scopes = {"127.0.0.1"},
                    std::optional<std::chrono::nanoseconds> ttl = {});
  void Revoke(CapabilityId id);
  void Destroy(const std::string& sandbox);
  void ApplyAlone(std::string policy, EpochNumber number);

  FleetOptions options;
  size_t answer_padding = 0;  // Makes the answer to an offer so many bytes longer.

 private:
  Controller& controller() const { return native_->controller(); }

  std::string name_;
  Dialer dial_;
  ScratchDir dir_;
  std::unique_ptr<NativeHost> native_ = std::make_unique<NativeHost>();
  std::unique_ptr<Fleet> fleet_;
  NoListeners listeners_;
  std::unique_ptr<Backend> backend_;
  bool woken_ = false;
  BootTime next_tick_ = 0;
};

}  // namespace capfence::fleet
