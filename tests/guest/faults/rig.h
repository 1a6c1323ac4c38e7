// The fixture of the fault tests: a daemon that can be made to die at any step, on disks that can
// be made full, with a witness that checks enforcement all the while.
#pragma once

#include <memory>
#include <optional>

#include "kernel/maps.h"
#include "tests/guest/faults/trigger.h"
#include "tests/guest/harness/fixture.h"

namespace capfence::test {

// CAPFENCE_LONG=1 asks for every combination, and CAPFENCE_SEED for other choices.
bool IsLongRun();
uint32_t Seed();

// The `nth` time that the daemon comes to `step`, counting from `after`.
struct Moment {
  std::string after;
  std::string step;
  uint32_t nth = 1;
  std::string at_latest;
};

// A change, in a form that can be sent again.
struct Order {
  std::string method;
  std::string target;
  Fields body;
};

class Rig {
 public:
  static constexpr int kDescriptors = 512;

  Rig();
  Rig(const Rig&) = delete;
  Rig& operator=(const Rig&) = delete;
  ~Rig();

  Daemon& api() { return api_; }
  std::string StateDir() const { return api_.directory() + "/state"; }
  std::string LogDir() const { return api_.directory() + "/log"; }

  void Spawn();
  void Start();  // Spawns, and waits until it serves.
  bool IsRunning() const { return process_ && !HasEnded(process_->pid()); }
  void Signal(int number) const { process_->Signal(number); }
  std::string Errors() const { return process_->Errors(); }
  void Stop(int signal);
  void Arm(const Moment& moment);
  // Sends `order`, and returns its connection once the main thread is held at `step`.
  Fd HoldAt(const std::string& step, const Order& order);
  Fd HoldAt(const std::string& step, const Order& order, Fd connection, std::string_view headers);
  void LetGo() { trigger_->held = false; }
  // The next start replaces the hooks, as one of another build does.
  void PretendAnotherBuild() const;
  // Returns the step, if it was the trigger that killed it.
  std::string AwaitDeath();

  // Throws if the daemon dies before it has answered.
  Json Send(const Order& order, std::string_view idempotency_key) const;
  // These two work while the daemon is down.
  uint64_t KernelFence() const;
  Mapping MapPinned(const std::string& name) const;

  // What the log file has gained. Each line must be a record with the next `seq`.
  std::vector<Json> ReadLog();

  // The state and the log each have a tmpfs. Filling one shrinks it to what it holds.
  static void FillDisk(const std::string& folder);
  static void FreeDisk(const std::string& folder);

 private:
  Daemon api_;  // Never started: it only lends its folders and its requests.
  Fd trigger_file_;
  Mapping trigger_memory_;
  Trigger* trigger_ = nullptr;
  std::optional<Process> process_;
  size_t log_offset_ = 0;
  uint64_t last_seq_ = 0;
};

// A task that keeps trying what it may and may not do, itself and in new children.
class Witness {
 public:
  struct Counts {
    std::atomic<bool> stop = false;
    std::atomic<bool> flood = false;
    std::atomic<uint64_t> rounds = 0;
    std::atomic<uint64_t> denials = 0;
    std::atomic<uint64_t> wrong = 0;
  };

  explicit Witness(Rig& rig);

  void Flood(bool on) { counts_->flood = on; }
  void AwaitRounds(uint64_t count) const;
  // Checks its verdicts, and that the log accounts for every denial and commit since it began.
  // Returns the number of commits that only a `commit_gap` accounts for.
  uint64_t Finish();

 private:
  Rig& rig_;
  uint64_t first_fence_;
  Shared<Counts> counts_;
  std::optional<Puppet> puppet_;
};

// Three sandboxes of the group "subject". "a" holds `root` for kX and `spare` for kY and kZ, and
// `root` is delegated to "b" and from there to "c".
struct Scene {
  static constexpr const char* kX = "127.0.1.1";
  static constexpr const char* kY = "127.0.2.1";
  static constexpr const char* kZ = "127.0.3.1";
  // A view has the verdicts of "b" and then "c" on kX, kY and kZ: + or E[A]CCES or E[P]ERM.
  static constexpr const char* kIntact = "+PP +PP";
  static constexpr const char* kCutOff = "APP APP";

  explicit Scene(Daemon& daemon);

  std::string KernelView();
  std::string ApiView() const;

  Daemon& api;
  Held root;
  Held spare;
  Puppet a;
  Puppet b;
  Puppet c;
};

// With no base profile, so that a commit has few steps and the maps can be small.
Fields Bare(std::string_view name, std::string_view group, const Strings& grants = {});
Order Creation(std::string_view name, const Strings& grants = {});
Order Minting(std::string_view sandbox, const Strings& scopes);
Order Revocation(const std::string& id);
Order OnSubjects(std::string_view action);
// A narrow policy takes kX from the subjects.
Order Publication(bool narrow, bool apply);
inline const Order kRotation = {"POST", "/v1/keys"};
Order Retirement(uint64_t key);
std::string FreshIdempotencyKey();

// The cases share one rig, since a start takes seconds under emulation.
class Faults : public ::testing::Test {
 protected:
  static void TearDownTestSuite() { shared_.reset(); }
  void SetUp() override;
  void TearDown() override;

  static Rig& rig() { return *shared_; }
  static Daemon& api() { return shared_->api(); }
  static Json Try(const Order& order) { return rig().Send(order, FreshIdempotencyKey()); }
  static Json Do(const Order& order) { return Try(order).Ok(); }

  std::optional<Witness> witness;

 private:
  static inline std::unique_ptr<Rig> shared_;
};

}  // namespace capfence::test
