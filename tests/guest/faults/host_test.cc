// The host runs out of something, loses something or changes under the daemon. The fixture checks
// besides that enforcement never lapses, and that the audit log has each commit and denial once.
#include <filesystem>
#include <thread>

#include "base/files.h"
#include "store/database.h"
#include "tests/guest/faults/rig.h"

namespace capfence::test {
namespace {

namespace fs = std::filesystem;

void ExpectNoSpace(const Json& reply) {
  ASSERT_EQ(reply.Code(), "system") << reply;
  EXPECT_THAT(reply.Text("detail"), ::testing::ContainsRegex("disk is full|No space left"));
}

// As after a start on a full disk. Otherwise the journal has room of its own, and needs no reserve.
void EmptyJournal(const std::string& store) {
  Await("the journal to be empty", [&] {
    Result<Database> database = Database::Open(store);
    return database && database->RunScript("PRAGMA wal_checkpoint(TRUNCATE)") &&
           fs::file_size(store + "-wal") == 0;
  });
}

TEST_F(Faults, WhatKeepsADiskFullCannotTakeTheRoomForRestrictions) {
  Scene scene(api());
  Strings ids(100);
  for (std::string& id : ids) id = Do(Minting("b", {Scene::kY})).Text("id");
  rig().Stop(SIGTERM);  // The journal goes, and the room in it.
  rig().Start();
  // As if each part had been taken as soon as it was freed.
  const std::string reserve = rig().StateDir() + "/state.db-reserve";
  fs::resize_file(reserve, 0);
  Rig::FillDisk(rig().StateDir());

  for (const std::string& id : ids) Do(Revocation(id));
  Do(Publication(false, true));  // It gives nothing, and waits until all before it is stored.
  EXPECT_EQ(fs::file_size(reserve), 0) << "the reserve was needed";
  ExpectNoSpace(Try(Minting("c", {Scene::kY})));
  EXPECT_EQ(scene.KernelView(), "+AP +PP");
  Rig::FreeDisk(rig().StateDir());
  rig().Stop(SIGTERM);
  rig().Start();
  EXPECT_EQ(api().Get("/v1/capabilities/" + ids.back())["state"], "revoked");
}

TEST_F(Faults, OnAFullDiskAccessCanStillBeTakenAwayAndGrantsWaitForSpace) {
  Scene scene(api());
  const uint64_t old_key = Do(kRotation).Number("key") - 1;
  Do(Creation("doomed"));
  // More revocations than the reserve has parts.
  Strings ids(100);
  for (std::string& id : ids) id = Do(Minting("b", {Scene::kY})).Text("id");
  EmptyJournal(rig().StateDir() + "/state.db");
  Rig::FillDisk(rig().LogDir());
  Rig::FillDisk(rig().StateDir());
  Await("the journal to run out", [&] { return Try(OnSubjects("resume")).Code() != "ok"; });

  // Whatever filled the disk takes each block that the daemon has freed and not used.
  const auto restrict = [&](const Order& order) {
    Do(order);
    api().Get("/v1/status").Ok();  // A restriction is answered before it is stored.
    Rig::FillDisk(rig().StateDir());
  };
  for (const std::string& id : ids) restrict(Revocation(id));
  EXPECT_EQ(scene.KernelView(), "+AP +PP");
  const std::string state = api().State();
  for (const Order& order :
       {Minting("c", {Scene::kY}), Creation("new"),
        Order{"POST",
              "/v1/epochs",
              {{"text", PolicyWith("syscalls = {allow = [\"keyctl\"]}")}, {"apply", true}}},
        OnSubjects("resume"), kRotation}) {
    ExpectNoSpace(Try(order));
  }
  EXPECT_EQ(api().State(), state);
  EXPECT_EQ(scene.KernelView(), "+AP +PP");
  restrict({"DELETE", "/v1/sandboxes/doomed"});
  restrict(Retirement(old_key));

  for (int i = 0; i < 3; ++i) EXPECT_EQ(api().TryDelegate("cf1_", "b").Code(), "malformed");
  rig().Stop(SIGKILL);
  rig().Start();
  EXPECT_EQ(scene.KernelView(), "+AP +PP");
  restrict(Revocation(scene.root.id));
  restrict(Publication(false, true));  // It gives nothing.
  restrict(OnSubjects("suspend"));
  ExpectNoSpace(Try(OnSubjects("resume")));

  Rig::FreeDisk(rig().LogDir());
  Rig::FreeDisk(rig().StateDir());
  Do(OnSubjects("resume"));
  Do(Minting("c", {Scene::kY}));
  EXPECT_EQ(scene.KernelView(), "AAP A+P");
  EXPECT_GT(witness->Finish(), 0) << "the records that died with the daemon need a commit_gap";
  EXPECT_THAT(Checked(ReadFile(rig().LogDir() + "/audit.jsonl")),
              ::testing::ContainsRegex(R"("event":"record_gap","fence":[0-9]+,"count":3[,}])"));
  witness.reset();
}

TEST_F(Faults, ACountOfRepeatsThatWaitsForAFullDiskIsReportedOnce) {
  EXPECT_EQ(witness->Finish(), 0);
  witness.reset();  // So that every record below is a count.
  const uint64_t id = Do(Creation("repeater")).Number("id");
  Puppet repeater(api(), "repeater");
  uint64_t denials = 0;
  uint64_t accounted = 0;
  const auto repeat = [&](int times) {
    for (int i = 0; i < times; ++i, ++denials) {
      ASSERT_EQ(repeater.Call(Probe, Address(Scene::kX, 9)), -EPERM);
      api().Get("/v1/audit?after=999999999999");
    }
  };
  repeat(CF_FOLD_AFTER);
  for (const bool killed : {false, true}) {
    Rig::FillDisk(rig().LogDir());
    repeat(20);  // More than the log's last page holds.
    if (killed) rig().Stop(SIGKILL);
    Rig::FreeDisk(rig().LogDir());
    if (killed) rig().Start();
    repeat(1);
    for (const Json& record : rig().ReadLog()) {
      if ((record["event"] == "denied" || record["event"] == "gap") &&
          record.Number("sandbox_id") == id)
        accounted += record.Has("count") ? record.Number("count") : 1;
    }
    EXPECT_EQ(accounted, denials) << "killed: " << killed;
  }
}

TEST_F(Faults, DeadCapabilitiesMakeWayForGrants) {
  Do(Creation("spender"));
  Strings scopes;
  for (int i = 0; i < 64; ++i) scopes.push_back(fmt::format("127.1.{}.1", i));
  // More than the map holds, though fewer than a sandbox's dead that are usually kept.
  std::string latest;
  for (int i = 0; i < 60; ++i) Do(Revocation(latest = Do(Minting("spender", scopes)).Text("id")));
  EXPECT_EQ(Puppet(api(), "spender").Call(Probe, Address("127.1.0.1", 9)), -EACCES);
  EXPECT_EQ(api().Get("/v1/capabilities/" + latest)["state"], "revoked");
}

TEST_F(Faults, WithAMapFullAccessCanStillBeTakenAway) {
  Scene scene(api());
  Do(Creation("hoarder"));
  Json refusal;
  // Ever shorter paths, and then addresses, until not one scope fits.
  for (int depth = 256, made = 0; depth > 0; depth /= 2) {
    do {
      std::string path = fmt::format("/{}", ++made);
      for (int i = 1; i < depth; ++i) path += "/d";
      refusal = api().TryMint("hoarder", "fs:read", {path});
    } while (refusal.Code() == "ok");
  }
  while ((refusal = Try(Minting("hoarder", {Scene::kZ}))).Code() == "ok") {
  }
  EXPECT_EQ(refusal.Code(), "limit");
  EXPECT_THAT(refusal.Text("detail"), HasSubstr("cf_rules is full"));
  const std::string state = api().State();
  EXPECT_EQ(Try(Minting("b", {Scene::kY})).Code(), "limit");
  EXPECT_EQ(api().State(), state);
  EXPECT_EQ(scene.KernelView(), Scene::kIntact);

  Do(OnSubjects("suspend"));
  EXPECT_EQ(scene.KernelView(), Scene::kCutOff);
  Do(OnSubjects("resume"));
  Do(Revocation(scene.root.id));
  EXPECT_EQ(scene.KernelView(), Scene::kCutOff);
  api().Act("destroy", "hoarder");
  Do(Minting("b", {Scene::kY}));
  EXPECT_EQ(scene.KernelView(), "A+P APP");
}

TEST_F(Faults, ADaemonThatCannotTrustTheStoreOrTheMapsRefusesAndTheOldHooksGoOn) {
  EmptyJournal(rig().StateDir() + "/state.db");
  const std::string older = Checked(ReadFile(rig().StateDir() + "/state.db"));
  Scene scene(api());
  const std::string state = api().State();
  rig().Stop(SIGTERM);
  const auto expect_refusal = [&](const Strings& flags, const std::string& cause) {
    const Finished refused = Process(Concat(api().Command(), flags)).Wait();
    EXPECT_EQ(refused.status, 1) << cause;
    EXPECT_THAT(refused.err, HasSubstr(cause));
    EXPECT_EQ(scene.KernelView(), Scene::kIntact) << cause;
  };
  expect_refusal({"--unload"}, "still have tasks");
  expect_refusal({"--unload", "--force"}, "still have tasks");
  // From there it would see no task, and free them all.
  EXPECT_THAT(Process(Concat({"unshare", "--pid", "--fork"},
                             Concat(api().Command(), {"--unload", "--force"})))
                  .Wait()
                  .err,
              HasSubstr("not the host's pid namespace"));
  // From there its hooks on the root cgroup would miss most tasks.
  const std::string nested =
      "mkdir /sys/fs/cgroup/part && mount --bind /sys/fs/cgroup/part /sys/fs/cgroup && exec \"$@\"";
  EXPECT_THAT(
      Process(Concat({"unshare", "--mount", "sh", "-c", nested, "sh"}, api().Command())).Wait().err,
      HasSubstr("only a part of cgroup2"));
  fs::remove("/sys/fs/cgroup/part");

  const std::string store = rig().StateDir() + "/state.db";
  const std::string kept = store + ".kept";
  const std::string bytes = Checked(ReadFile(store));
  fs::rename(store, kept);
  expect_refusal({}, store + " is missing");
  constexpr size_t kPage = 4096;
  const std::string torn = bytes.substr(0, kPage) + std::string(bytes.size() - kPage, 'x');
  for (const std::string& damaged :
       {std::string(bytes.size(), 'x'), bytes.substr(0, bytes.size() / 2), torn}) {
    WriteFile(store, damaged);
    expect_refusal({}, "state store " + store);
  }
  WriteFile(store, older);
  expect_refusal({}, "but the state store is at");
  WriteFile(store, "");
  expect_refusal({}, "another state store");
  fs::rename(kept, store);

  const Mapping config = rig().MapPinned("cf_config");
  auto& layout = reinterpret_cast<cf_config*>(config.get())->layout_version;
  ++layout;
  expect_refusal({}, fmt::format("have layout {}", CF_LAYOUT_VERSION + 1));
  --layout;

  rig().Start();
  EXPECT_EQ(api().State(), state);
  Do(Revocation(scene.root.id));
  EXPECT_EQ(scene.KernelView(), Scene::kCutOff);
}

TEST_F(Faults, AnUpgradeUnderLoadReplacesTheHooksAndKeepsKeysAndReceipts) {
  const auto generations = [&] {
    Strings names;
    for (const auto& entry : fs::directory_iterator(api().pin_dir())) {
      if (entry.is_directory()) names.push_back(entry.path().filename());
    }
    return names;
  };
  Scene scene(api());
  const Strings old_hooks = generations();
  const Order order = Minting("b", {Scene::kY});
  const Json minted = rig().Send(order, "once").Ok();
  const Json rotated = Json::Parse(api().Cli({"key", "rotate", "--json"}).out).Ok();
  const Held fresh(api().Get("/v1/capabilities/" + scene.root.id));
  EXPECT_NE(fresh.token, scene.root.token);

  witness->Flood(true);
  rig().Stop(SIGTERM);
  rig().PretendAnotherBuild();
  rig().Start();
  witness->AwaitRounds(10);
  witness->Flood(false);
  EXPECT_THAT(generations(), ::testing::ElementsAre(Not(old_hooks.at(0))));

  const uint64_t fence = api().Fence();
  EXPECT_EQ(rig().Send(order, "once").Dump(), minted.Dump());
  EXPECT_EQ(rig().Send(Minting("c", {Scene::kY}), "once").Code(), "idempotency_key_reused");
  EXPECT_EQ(api().Fence(), fence);
  EXPECT_EQ(api().Verify(fresh.token).Code(), "ok");
  api().Delegate(scene.spare, "c");

  const uint64_t key = rotated.Number("key");
  EXPECT_EQ(Try(Retirement(key)).Code(), "bad_request");
  EXPECT_EQ(api().Cli({"key", "retire", std::to_string(key - 1)}).status, 0);
  EXPECT_EQ(Try(Retirement(key - 1)).Code(), "not_found");
  EXPECT_EQ(api().Verify(scene.root.token).Code(), "forged");
  EXPECT_EQ(api().Verify(fresh.token).Code(), "ok");
  const Json signer = Json::Parse(api().Cli({"key", "list", "--json"}).out).Objects("keys").back();
  EXPECT_EQ(signer.Number("key"), key);
  EXPECT_EQ(signer["signs"], true);
  EXPECT_EQ(scene.KernelView(), "++P +++");
}

TEST_F(Faults, ARefusedRequestDoesNotUseUpItsIdempotencyKey) {
  const Order order = Minting("late", {Scene::kX});
  EXPECT_EQ(rig().Send(order, "early").Code(), "not_found");
  Do(Creation("late"));
  EXPECT_EQ(rig().Send(order, "early").Code(), "ok");
  EXPECT_EQ(rig().Send(order, std::string(256, 'k')).Code(), "bad_request");
}

TEST_F(Faults, ARebootInTheMiddleOfACommitRepeatsNoFenceAndNoId) {
  EXPECT_EQ(witness->Finish(), 0);
  witness.reset();
  const Json applied = rig().Send(Publication(true, true), "before the reboot").Ok();
  Do(kRotation);
  const uint64_t id = Do(Creation("agent")).Number("id");
  const Held capability(Do(Minting("agent", {Scene::kY})));
  const std::string keys = api().Get("/v1/keys").Dump();
  const uint64_t fence = api().Fence();
  Await("the last task to go", [] { return api().Tasks().empty(); });
  rig().Arm({"recorded", "recorded"});
  EXPECT_ANY_THROW(rig().Send(Creation("unanswered"), "cut short"));
  rig().AwaitDeath();
  EXPECT_THAT(Process(Concat(api().Command(), {"--unload"})).Wait().err,
              HasSubstr("sandboxes still live"));

  fs::remove_all(api().pin_dir());
  rig().Start();
  EXPECT_GT(api().Fence(), fence + 1);
  EXPECT_THAT(rig().Errors(), HasSubstr("as after a reboot"));
  EXPECT_THAT(Checked(ReadFile(rig().LogDir() + "/audit.jsonl")),
              HasSubstr(fmt::format(R"("event":"create","fence":{},)", fence + 1)));
  EXPECT_EQ(api().Get("/v1/status").Number("sandboxes"), 0);
  EXPECT_EQ(api().Get("/v1/keys")["keys"], Json::Parse(keys)["keys"]);
  EXPECT_EQ(api().Verify(capability.token).Code(), "revoked");
  // The epoch is still there, so its retry does nothing. The sandbox is not, so its retry acts.
  EXPECT_EQ(rig().Send(Publication(true, true), "before the reboot").Dump(), applied.Dump());
  EXPECT_EQ(api().Get("/v1/status")["epoch"], applied["epoch"]);
  EXPECT_GT(rig().Send(Creation("unanswered"), "cut short").Number("id"), id + 1);
  EXPECT_EQ(Puppet(api(), "unanswered").Call(Probe, Address(Scene::kY, 9)), -EPERM);
}

class ClockStep {
 public:
  explicit ClockStep(time_t seconds) : seconds_(seconds) { Checked(Step(seconds), "set the time"); }
  ClockStep(const ClockStep&) = delete;
  ClockStep& operator=(const ClockStep&) = delete;
  ~ClockStep() { Step(-seconds_); }

 private:
  static int Step(time_t seconds) {
    timespec now{};
    clock_gettime(CLOCK_REALTIME, &now);
    now.tv_sec += seconds;
    return clock_settime(CLOCK_REALTIME, &now);
  }

  time_t seconds_;
};

TEST_F(Faults, AStepOfTheClockMovesNoExpiry) {
  constexpr time_t kWeek = time_t{7} * 86400;
  Scene scene(api());
  Order order = Minting("b", {Scene::kY});
  order.body["ttl"] = "1h";
  const Json lasting = rig().Send(order, "timed").Ok();
  const Held expired = api().MintExpired("b", "net:connect", {Scene::kZ});
  for (const time_t seconds : {kWeek, -kWeek}) {
    const ClockStep step(seconds);
    Await("a warning",
          [] { return rig().Errors().find("the clock was stepped") != std::string::npos; });
    EXPECT_EQ(scene.KernelView(), "++A +PP") << seconds;
    EXPECT_EQ(scene.ApiView(), "++A +PP") << seconds;
    EXPECT_EQ(api().Verify(lasting.Text("token")).Code(), "ok");
    EXPECT_EQ(api().Get("/v1/capabilities/" + expired.id)["state"], "expired");
    EXPECT_EQ(rig().Send(order, "timed").Dump(), lasting.Dump());
  }
}

// Sends requests, and reads no reply, until the socket takes no more.
Fd Clog(const std::string& path) {
  const std::string_view request = "GET /v1/capabilities HTTP/1.1\r\nHost: localhost\r\n\r\n";
  std::string requests;
  while (requests.size() < (size_t{1} << 20)) requests += request;
  Fd connection = ConnectToPath(path);
  Checked(send(connection.get(), requests.data(), requests.size(), MSG_DONTWAIT | MSG_NOSIGNAL),
          "send requests");
  return connection;
}

TEST_F(Faults, SilentSlowAndFloodingClientsStopNeitherARevokeNorTheLog) {
  constexpr int kSilent = Rig::kDescriptors + 100;
  Scene scene(api());
  std::vector<Fd> clients;
  clients.reserve(kSilent);
  for (int i = 0; i < kSilent; ++i) clients.push_back(ConnectToPath(api().SocketPath()));
  for (const std::string_view unfinished :
       {"POST /v1/sandb", "POST /v1/sandboxes HTTP/1.1\r\nContent-Length: 99999\r\n\r\n{"}) {
    clients.push_back(ConnectToPath(api().SocketPath()));
    Checked(WriteAll(clients.back().get(), "the socket", unfinished));
  }
  clients.push_back(Clog(api().SocketPath()));

  std::atomic<int> answered = 0;
  std::array<std::jthread, 3> flooders;
  for (std::jthread& flooder : flooders) {
    flooder = std::jthread([&](const std::stop_token& token) {
      while (!token.stop_requested()) {
        EXPECT_NO_THROW(api().Get("/v1/capabilities").Ok());
        ++answered;
      }
    });
  }
  Await("the flood", [&] { return answered > 10; });

  Do(Revocation(scene.root.id));
  EXPECT_EQ(scene.KernelView(), Scene::kCutOff);
  // From the file, because asking the daemon would itself drain the ring.
  const Address unique("127.0.9.9", FreshPort());
  EXPECT_EQ(scene.a.Call(Probe, unique), -EPERM);
  Await("the denial's record", [&] {
    return Checked(ReadFile(rig().LogDir() + "/audit.jsonl")).find(unique.Text()) !=
           std::string::npos;
  });
  // This needs descriptors of the daemon's: for the list of tasks, and to kill them.
  Do({"DELETE", "/v1/sandboxes/a"});
  EXPECT_EQ(scene.a.Wait(), -SIGKILL);
}

TEST_F(Faults, ARevokeGoesAheadOfTheRequestsThatWait) {
  constexpr size_t kAhead = 40;
  const Scene scene(api());
  std::vector<Fd> connections;
  const auto send_on = [&](size_t index, const std::string& request) {
    Checked(WriteAll(connections[index].get(), "the socket", request));
  };
  for (size_t i = 0; i <= kAhead; ++i) {
    connections.push_back(ConnectToPath(api().SocketPath()));
    send_on(i, RequestText("GET", "/v1/keys"));
    ReadReply(connections[i]).body.Ok();
  }
  rig().Signal(SIGSTOP);
  for (size_t i = 0; i < kAhead; ++i) send_on(i, RequestText("GET", "/v1/status"));
  send_on(kAhead, RequestText("DELETE", "/v1/capabilities/" + scene.root.id));
  rig().Signal(SIGCONT);
  const uint64_t fence = ReadReply(connections[kAhead]).body.Number("fence");
  size_t earlier = 0;
  for (size_t i = 0; i < kAhead; ++i)
    earlier += ReadReply(connections[i]).body.Number("fence") < fence ? 1 : 0;
  EXPECT_LE(earlier, 4);
}

TEST_F(Faults, AGroupIsSuspendedResumedAndDestroyedInOneCommitEach) {
  Scene scene(api());
  uint64_t fence = api().Fence();
  const auto act = [&](std::string_view action) {
    const Json reply = Do(OnSubjects(action));
    EXPECT_EQ(reply.Texts("sandboxes"), Strings({"a", "b", "c"})) << action;
    EXPECT_EQ(reply.Number("fence"), ++fence) << action;
    witness->AwaitRounds(2);  // It is in another group.
  };
  act("suspend");
  EXPECT_EQ(scene.KernelView(), Scene::kCutOff);
  act("resume");
  EXPECT_EQ(scene.KernelView(), Scene::kIntact);
  act("destroy");
  for (Puppet* task : {&scene.a, &scene.b, &scene.c}) EXPECT_EQ(task->Wait(), -SIGKILL);
}

}  // namespace
}  // namespace capfence::test
