// Calls and delegations that race commits. Each call is checked against the model.
#include <fcntl.h>
#include <fmt/ranges.h>

#include <atomic>
#include <deque>
#include <future>
#include <latch>
#include <random>
#include <set>
#include <thread>

#include "tests/guest/races/fixture.h"
#include "tests/guest/races/model.h"
#include "tests/guest/races/pinned.h"

namespace capfence::test {
namespace {

using model::Call;
using model::Class;
using model::kFile;
using model::kNet;
using model::kObjects;
using model::Objects;

// The last sandbox has no task. Grants pass through it, and it is often destroyed.
constexpr int kWorkers = model::kSandboxes - 1;
constexpr int kRelay = kWorkers;
constexpr int kKindsOfCall = model::kClasses * kObjects * 2;
const Objects kAll = Objects().set();

std::string NameOf(int sandbox) { return fmt::format("sandbox-{}", sandbox); }
const char* NameOf(Class cls) { return cls == kNet ? "net:connect" : "fs:read"; }

// The objects: UDP servers and files.
class Targets {
 public:
  Targets() {
    for (int object = 0; object < kObjects; ++object) {
      servers_.emplace_back(SOCK_DGRAM, ScopeOf(kNet, object));
      Checked(MakeDirectories(ScopeOf(kFile, object), 0755));
      files_.push_back(ScopeOf(kFile, object) + "/file");
      WriteFile(files_.back(), kPayload);
    }
  }

  std::string ScopeOf(Class cls, int object) const {
    return cls == kNet ? fmt::format("127.0.1.{}", object + 1)
                       : fmt::format("{}/{}", folder_, object);
  }
  std::string ScopeOfAll(Class cls) const { return cls == kNet ? "127.0.1.0/24" : folder_; }

  Strings ScopesOf(Class cls, Objects objects) const {
    Strings scopes;
    for (int object = 0; object < kObjects; ++object) {
      if (objects[object]) scopes.push_back(ScopeOf(cls, object));
    }
    return scopes;
  }

  long Open(Class cls, int object) const {
    return cls == kNet ? Dial(SOCK_DGRAM, servers_[object].address())
                       : open(files_[object].c_str(), O_RDONLY);
  }

 private:
  std::string folder_ = MakeTemporaryDirectory();
  std::vector<Server> servers_;
  Strings files_;
};

// A worker's calls. Of a run of equal ones, only the first is kept.
struct Log {
  std::atomic<bool> stop;
  std::atomic<uint64_t> seen;  // Every kind of call has been made at this fence value or later.
  std::atomic<size_t> made;
  std::atomic<size_t> overlapping;
  size_t size;
  std::array<Call, 1 << 18> calls;
};

class Worker {
 public:
  Worker(int sandbox, const Targets* targets, cf_fence* fence, Log* log)
      : targets_(targets), fence_(fence), log_(log) {
    for (int kind = 0; kind < kKindsOfCall; ++kind) {
      Call& call = last_[kind] = {.sandbox = sandbox,
                                  .cls = static_cast<Class>(kind % 2),
                                  .object = kind / 4,
                                  .already_open = kind / 2 % 2 == 1};
      if (call.already_open) open_[kind] = Checked(targets->Open(call.cls, call.object), "open");
    }
  }

  long Run() {
    while (!log_->stop) {
      const uint64_t start = AtomicLoad(fence_->value);
      for (int kind = 0; kind < kKindsOfCall; ++kind) {
        if (IsWorthMaking(last_[kind])) Make(kind);
      }
      log_->seen = start;
    }
    return 0;
  }

 private:
  // Repeats denials sparingly, or the daemon would do little but log them.
  bool IsWorthMaking(const Call& last) {
    constexpr BootTime kPause = 2'000'000;
    if (last.error == 0 || last.before != AtomicLoad(fence_->value)) return true;
    if (random_() % kKindsOfCall != 0 || BootNow() < next_repeat_) return false;
    next_repeat_ = BootNow() + kPause;
    return true;
  }

  long Perform(const Call& call, int fd) const {
    char byte = 0;
    if (call.already_open) return call.cls == kNet ? Send(fd) : pread(fd, &byte, 1, 0);
    const long opened = targets_->Open(call.cls, call.object);
    return opened < 0 ? opened : close(static_cast<int>(opened));
  }

  void Make(int kind) {
    Call call = last_[kind];
    call.before = AtomicLoad(fence_->value);
    call.error = ErrnoOf(Perform(call, open_[kind]));
    call.after = AtomicLoad(fence_->value);
    ++log_->made;
    if (call.before != call.after) ++log_->overlapping;
    if (call != last_[kind]) log_->calls.at(log_->size++) = last_[kind] = call;
  }

  const Targets* targets_;
  cf_fence* fence_;
  Log* log_;
  std::array<Call, kKindsOfCall> last_;
  std::array<int, kKindsOfCall> open_{};
  std::minstd_rand random_;
  BootTime next_repeat_ = 0;
};

struct Findings {
  std::vector<Call> wrong;
  std::map<int, size_t> by_errno;
  size_t made = 0;
  size_t contested = 0;
};

// Makes each change in the daemon and in the model, while the workers run.
class Arena {
 public:
  explicit Arena(Daemon& daemon) : daemon_(daemon) {
    Publish({kAll, kAll}, true);
    for (int sandbox = 0; sandbox < model::kSandboxes; ++sandbox) Create(sandbox);
    for (int worker = 0; worker < kWorkers; ++worker) {
      for (const Class cls : {kNet, kFile}) Mint({worker, cls, kAll});
      workers_.emplace_back(daemon, NameOf(worker), Entry{.before = YieldToTheDaemon})
          .Begin([](auto... arguments) { return Worker(arguments...).Run(); }, worker, &targets_,
                 fence_.entries().data(), logs_[worker].get());
    }
    AwaitWorkers();
  }

  void AwaitWorkers() const {
    const uint64_t now = AtomicLoad(fence_.entries()[0].value);
    for (const auto& log : logs_) Await("a round of calls", [&] { return log->seen >= now; });
  }

  void Step() {
    const size_t dice = Below(100);
    if (dice < 15) return Mint({Pick(model::kSandboxes), static_cast<Class>(Pick(2)), Some()});
    if (dice < 50) return Delegate();
    if (dice < 70) return Revoke(PickLive());
    if (dice < 80) return Publish({Some(), Some()}, Pick(3) != 0);
    if (dice < 88) return Rebind(Pick(model::kSandboxes));
    if (dice < 96) return ToggleSuspension(Pick(model::kSandboxes));
    ReplaceRelay();
  }

  void Revoke(size_t capability) {
    if (model_.capabilities()[capability].revoked) return;
    model_.Revoke(capability);
    Commit(daemon_.Revoke(Held(replies_[capability])));
  }

  // The entry of a capability, by its place in the order of minting.
  cf_capability& EntryOf(size_t capability) const {
    const uint64_t id = std::stoull(replies_.at(capability).Text("id").substr(4), nullptr, 16);
    const auto entry = std::ranges::find(table_.entries(), id, &cf_capability::id);
    if (entry == table_.entries().end()) throw std::runtime_error("the capability has no entry");
    return *entry;
  }

  size_t reused_slots() const { return reused_slots_; }
  size_t overlapping() const { return logs_[0]->overlapping + logs_[1]->overlapping; }

  Findings Finish() {
    AwaitWorkers();
    for (const auto& log : logs_) log->stop = true;
    for (Puppet& worker : workers_) worker.Finish();
    Findings findings;
    for (const auto& log : logs_) {
      findings.made += log->made;
      for (const Call& call : std::span(log->calls).first(log->size)) {
        if (!model_.Explains(call)) findings.wrong.push_back(call);
        findings.contested += model_.IsContested(call) ? 1 : 0;
        ++findings.by_errno[call.error];
      }
    }
    return findings;
  }

 private:
  size_t Below(size_t bound) { return random_() % bound; }
  int Pick(int bound) { return static_cast<int>(Below(bound)); }
  Objects Some() { return Objects(random_() | random_()).set(Below(kObjects)); }

  size_t PickLive() {
    std::vector<size_t> live;
    for (size_t i = 0; i < replies_.size(); ++i) {
      if (!model_.capabilities()[i].revoked) live.push_back(i);
    }
    return live.empty() ? 0 : live[Below(live.size())];
  }

  void Commit(const Json& reply) { model_.Commit(reply.Ok().Number("fence")); }

  // Expired grants for other ports of the servers' addresses fill the sandbox's room for the dead.
  // So each revocation has an entry reclaimed from the very chains that the hooks are walking.
  Strings Ballast() const {
    Strings grants;
    for (int i = 0; i < 256; ++i) {
      grants.push_back(
          fmt::format("net:connect={}:{}", targets_.ScopeOf(kNet, i % kObjects), i + 1));
    }
    return grants;
  }

  void Create(int sandbox) {
    Fields options = {{"base", false}};
    if (sandbox != kRelay) options.insert({{"grants", List(Ballast())}, {"ttl", "1ms"}});
    model_.Bind(sandbox, model_.latest_epoch());
    Commit(daemon_.Create(NameOf(sandbox), options));
    if (sandbox != kRelay) AwaitBootTime(BootNow() + 1'000'000);
  }

  void ReplaceRelay() {
    model_.Destroy(kRelay);
    Commit(daemon_.Act("destroy", NameOf(kRelay)));
    Create(kRelay);
  }

  void Publish(const model::Ceiling& ceiling, bool apply) {
    std::string text;
    for (const Class cls : {kNet, kFile}) {
      text += fmt::format("classes.\"{}\".allow = [\"{}\"]\n", NameOf(cls),
                          fmt::join(targets_.ScopesOf(cls, ceiling[cls]), "\", \""));
    }
    const Json reply =
        daemon_.Post("/v1/epochs", {{"text", text}, {"apply", apply}, {"force", true}}).Ok();
    model_.Publish(reply.Number("epoch"), ceiling);
    for (int sandbox = 0; apply && sandbox < model::kSandboxes; ++sandbox) {
      if (model_.EpochOf(sandbox) != 0) model_.Bind(sandbox, model_.latest_epoch());
    }
    Commit(reply);
  }

  void Rebind(int sandbox) {
    if (model_.EpochOf(sandbox) == model_.latest_epoch()) return;
    model_.Bind(sandbox, model_.latest_epoch());
    Commit(daemon_.Act("rebind", NameOf(sandbox)));
  }

  // Resumes more readily than it suspends, so that most calls depend on the other changes.
  void ToggleSuspension(int sandbox) {
    for (int other = 0; other < model::kSandboxes; ++other) {
      if (model_.IsSuspended(other)) sandbox = other;
    }
    const bool suspend = !model_.IsSuspended(sandbox);
    model_.SetSuspended(sandbox, suspend);
    Commit(daemon_.Act(suspend ? "suspend" : "resume", NameOf(sandbox)));
  }

  // As one wide scope with exceptions.
  void Mint(const model::Capability& root) {
    const Fields terms = {{"except", List(targets_.ScopesOf(root.cls, ~root.objects))}};
    const Json reply = daemon_.TryMint(NameOf(root.holder), NameOf(root.cls),
                                       {targets_.ScopeOfAll(root.cls)}, terms);
    ASSERT_EQ(reply.Code(), model_.CodeOfGrant(root)) << reply;
    if (reply.Code() == "ok") Add(root, reply);
  }

  void Delegate() {
    const size_t parent = PickLive();
    model::Capability child = model_.capabilities()[parent];
    child.holder = Pick(model::kSandboxes);
    child.parent = parent;
    Fields options;
    if (const Objects part = child.objects & Some(); part.any() && part != child.objects) {
      child.objects = part;
      options["scopes"] = List(targets_.ScopesOf(child.cls, part));
    }
    if (TryDelegate(child, replies_[parent], options) != "epoch_mismatch") return;
    const Json fresh = daemon_.TryRemint(replies_[parent].Text("token"), NameOf(child.holder));
    if (fresh.Code() == "ok") {
      TryDelegate(child, fresh, options);
    } else {
      EXPECT_EQ(fresh.Code(), "stale_epoch");
      EXPECT_EQ(model_.CodeOfGrant(child), "stale_epoch");
    }
  }

  std::string TryDelegate(const model::Capability& child, const Json& token,
                          const Fields& options) {
    const Json reply = daemon_.TryDelegate(token.Text("token"), NameOf(child.holder), options);
    EXPECT_EQ(reply.Code(), model_.CodeOfDelegation(child, token.Number("epoch"))) << reply;
    if (reply.Code() == "ok") Add(child, reply);
    return reply.Code();
  }

  void Add(const model::Capability& capability, const Json& reply) {
    model_.Add(capability);
    replies_.push_back(reply);
    Commit(reply);
    // Slots that were never used are handed out in rising order.
    const cf_capability* entry = &EntryOf(replies_.size() - 1);
    const auto slot = static_cast<size_t>(entry - table_.entries().data());
    reused_slots_ += slot <= highest_slot_ ? 1 : 0;
    highest_slot_ = std::max(highest_slot_, slot);
  }

  Daemon& daemon_;
  const Targets targets_;
  const Pinned<cf_fence> fence_{daemon_, "cf_fence"};
  const Pinned<cf_capability> table_{daemon_, "cf_capabilities",
                                     Pinned<cf_capability>::Access::kWrite};
  std::array<Shared<Log>, kWorkers> logs_;
  std::deque<Puppet> workers_;
  model::Model model_;
  std::vector<Json> replies_;  // In the order of the model's capabilities.
  std::mt19937 random_{41};
  size_t highest_slot_ = 0;
  size_t reused_slots_ = 0;
};

TEST_F(Races, EachVerdictIsRightForAFenceValueDuringItsCall) {
  constexpr int kSteps = 500;
  constexpr size_t kOverlapping = 200;
  constexpr size_t kReused = 30;
  Arena arena(capfenced);
  const uint64_t first = capfenced.Fence();
  const auto raced = [&] {
    return arena.overlapping() >= kOverlapping && arena.reused_slots() >= kReused;
  };
  for (int step = 0; step < kSteps || (!raced() && step < 5 * kSteps); ++step) {
    arena.Step();
    ASSERT_FALSE(HasFailure()) << "at step " << step;
  }

  Findings findings = arena.Finish();
  fmt::print("{} commits, {} calls, {} overlapped a commit, {} one that changed their verdict\n",
             capfenced.Fence() - first, findings.made, arena.overlapping(), findings.contested);
  EXPECT_EQ(findings.wrong.size(), 0) << findings.wrong.front().Text();
  EXPECT_GE(arena.overlapping(), kOverlapping);
  EXPECT_GE(arena.reused_slots(), kReused);
  EXPECT_GT(findings.contested, 0);
  EXPECT_GT(findings.by_errno[0], 0);
  EXPECT_GT(findings.by_errno[EACCES], 0);
}

TEST_F(Races, TheCheckerCatchesARewrittenStamp) {
  // The arena starts by giving each worker one capability of each class.
  constexpr size_t kNetOfWorker0 = 0;
  constexpr size_t kNetOfWorker1 = 2;
  constexpr size_t kFileOfWorker1 = 3;
  Arena arena(capfenced);
  arena.Revoke(kNetOfWorker0);
  AtomicStore(arena.EntryOf(kNetOfWorker0).revoked_at, CF_NEVER);
  AtomicStore(arena.EntryOf(kFileOfWorker1).revoked_at, capfenced.Fence());
  // An honest commit, so that worker 1 forgets what it was allowed and every call is made again.
  arena.Revoke(kNetOfWorker1);

  std::set<std::tuple<int, Class, int>> caught;
  for (const Call& call : arena.Finish().wrong) caught.emplace(call.sandbox, call.cls, call.error);
  EXPECT_EQ(caught, (decltype(caught){{0, kNet, 0}, {1, kFile, EACCES}}));
}

// Sends two requests from two threads. They take turns at a head start, which grows with the
// rounds, since a restriction overtakes whatever has not been committed yet.
std::pair<Json, Json> Race(int round, const std::function<Json()>& one,
                           const std::function<Json()>& other) {
  std::latch start(2);
  const auto run = [&](const std::function<Json()>& request, int steps_behind) {
    start.arrive_and_wait();
    std::this_thread::sleep_for(steps_behind * std::chrono::microseconds(250));
    return request();
  };
  const bool swapped = round % 2 == 1;
  auto pending = std::async(std::launch::async, run, swapped ? one : other, round / 2);
  const Json reply = run(swapped ? other : one, 0);
  return swapped ? std::pair(pending.get(), reply) : std::pair(reply, pending.get());
}

// Plays rounds until each of two codes has come up several times.
void UntilBothOrders(const std::string& refusal, const std::function<std::string(int)>& play) {
  constexpr int kEach = 8;
  std::map<std::string, int> codes;
  for (int round = 0; codes["ok"] < kEach || codes[refusal] < kEach; ++round) {
    ASSERT_LT(round, 500) << "one request hardly ever came first";
    const std::string code = play(round);
    ASSERT_THAT(code, ::testing::AnyOf("ok", refusal));
    ++codes[code];
  }
}

TEST_F(Races, ADelegationIsRefusedOrRevokedWithItsParent) {
  const Server server(SOCK_DGRAM, "127.0.0.2");
  for (const char* name : {"parent", "child"}) capfenced.Create(name, {{"base", false}});
  Puppet child(capfenced, "child");
  UntilBothOrders("revoked", [&](int round) {
    const Held parent = capfenced.Mint("parent", "net:connect", {"127.0.0.2"});
    const auto [delegated, revoked] = Race(
        round, [&] { return capfenced.TryDelegate(parent.token, "child"); },
        [&] { return capfenced.Revoke(parent); });
    const bool accepted = delegated.Code() == "ok";
    EXPECT_EQ(revoked.Number("revoked"), accepted ? 2 : 1);
    EXPECT_TRUE(!accepted || delegated.Number("fence") < revoked.Number("fence"));
    EXPECT_THAT(child.Call(Probe, server.address()), ::testing::AnyOf(-EACCES, -EPERM));
    return delegated.Code();
  });
}

TEST_F(Races, ADelegationIsRefusedOrMovesWithItsReceiver) {
  const Server kept(SOCK_DGRAM, "127.0.0.2");
  const Server dropped(SOCK_DGRAM, "127.0.0.3");
  for (const char* name : {"parent", "child"}) capfenced.Create(name, {{"base", false}});
  Puppet child(capfenced, "child");
  UntilBothOrders("epoch_mismatch", [&](int round) {
    const uint64_t wide = capfenced.Apply(kOpenNetwork);
    const Held parent = capfenced.Mint("parent", "net:connect", {"127.0.0.0/8"});
    capfenced.ForcePublish(ConnectOnlyTo("127.0.0.2"));
    const auto [delegated, rebound] = Race(
        round, [&] { return capfenced.TryDelegate(parent.token, "child"); },
        [&] { return capfenced.Act("rebind", "child"); });
    const bool accepted = delegated.Code() == "ok";
    EXPECT_EQ(delegated.Number(accepted ? "epoch" : "token_epoch"), wide);
    EXPECT_TRUE(!accepted || delegated.Number("fence") < rebound.Number("fence"));
    EXPECT_EQ(child.Call(Probe, kept.address()) == 0, accepted);
    EXPECT_THAT(child.Call(Probe, dropped.address()), ::testing::AnyOf(-EACCES, -EPERM));
    capfenced.Revoke(parent);
    return delegated.Code();
  });
}

}  // namespace
}  // namespace capfence::test
