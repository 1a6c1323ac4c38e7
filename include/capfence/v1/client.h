// libcapfence: the client of capfenced. docs/reference/library.md is its manual.
#pragma once

#include <capfence/v1/error.h>
#include <capfence/v1/replies.h>
#include <capfence/v1/requests.h>

#include <chrono>
#include <functional>

namespace capfence::v1 {

class Options {
 public:
  // Called about ten times a second while a call waits, on the caller's thread, and then once with
  // `done`. A call that is answered at once never calls it. It must not throw.
  using Observer = std::function<void(std::chrono::milliseconds waited, bool done)>;

  Options();

  // The daemon's --run-dir. The default is $CAPFENCE_RUN_DIR, or else /run/capfence.
  Options& RunDir(std::string path);
  // This socket, and not admin.sock or, inside a sandbox, agent.sock. In a microVM it is
  // vsock:CID:PORT. The default is $CAPFENCE_SOCKET.
  Options& Socket(std::string path);
  // How long a call that is rate_limited is tried again. The default is 10 s.
  Options& Patience(std::chrono::milliseconds patience);
  // After this long a call fails with no_daemon. The default is to wait.
  Options& Timeout(std::chrono::milliseconds timeout);
  Options& OnWait(Observer observer);

 private:
  friend struct Internals;
  std::shared_ptr<const void> settings_;
};

// The daemon makes a change once for each key, and answers a repeat with the first reply.
struct IdempotencyKey {
  IdempotencyKey() = default;
  explicit IdempotencyKey(std::string key) : text(std::move(key)) {}
  std::optional<std::string> text;
};

// Each call blocks, on a connection of its own, so threads can share a Client. It starts no thread
// and sets no signal disposition.
class Client {
 public:
  Client() = default;
  explicit Client(Options options) : options_(std::move(options)) {}

  Result<Status> GetStatus() const;
  Result<std::string> GetMetrics() const;  // Prometheus text.

  Result<EpochList> ListEpochs() const;
  Result<Epoch> GetEpoch(
      std::optional<std::uint64_t> number = std::nullopt) const;  // Or the latest.
  Result<Diff> Compare(const Comparison& request) const;
  Result<Published> Publish(const Publication& request, const IdempotencyKey& key = {}) const;

  Result<Sandbox> CreateSandbox(const NewSandbox& request, const IdempotencyKey& key = {}) const;
  Result<SandboxList> ListSandboxes(std::string_view group = {}) const;
  Result<Sandbox> GetSandbox(std::string_view name) const;
  Result<Outcome> Destroy(const Selection& sandboxes, const IdempotencyKey& key = {}) const;
  Result<Outcome> Suspend(const Selection& sandboxes, const IdempotencyKey& key = {}) const;
  Result<Outcome> Resume(const Selection& sandboxes, const IdempotencyKey& key = {}) const;
  Result<Outcome> Rebind(const Rebinding& request, const IdempotencyKey& key = {}) const;
  Result<Sandbox> BindVsock(std::string_view sandbox, const VsockBinding& request,
                            const IdempotencyKey& key = {}) const;
  Result<Verdict> Check(std::string_view sandbox, std::string_view class_name,
                        std::string_view object = {}) const;
  Result<DenialList> ListDenials(std::string_view sandbox = {}) const;

  Result<Capability> Mint(const NewCapability& request, const IdempotencyKey& key = {}) const;
  Result<Capability> Delegate(const Delegation& request, const IdempotencyKey& key = {}) const;
  Result<Capability> Remint(std::string_view token, std::string_view receiver) const;
  Result<Capability> Verify(std::string_view token) const;
  Result<Revocation> Revoke(std::string_view id, const IdempotencyKey& key = {}) const;
  Result<CapabilityList> ListCapabilities(std::string_view sandbox = {}) const;
  Result<Capability> GetCapability(std::string_view id) const;

  Result<KeyList> ListKeys() const;
  Result<KeyChange> RotateKey(const IdempotencyKey& key = {}) const;
  Result<KeyChange> RetireKey(std::uint64_t number, const IdempotencyKey& key = {}) const;

  Result<Fleet> GetFleet() const;
  Result<HostRemoval> RemoveHost(std::string_view name, const IdempotencyKey& key = {}) const;

  Result<AuditPage> ReadAudit(const AuditQuery& query = {}) const;

  // Any route, even one that is newer than this header. `target` is already percent-encoded, and
  // `body` is JSON or empty. Fetch gives the reply's bytes.
  Result<Object> Send(std::string_view method, std::string_view target, std::string_view body = {},
                      const IdempotencyKey& key = {}) const;
  Result<std::string> Fetch(std::string_view target) const;

 private:
  Options options_;
};

}  // namespace capfence::v1
