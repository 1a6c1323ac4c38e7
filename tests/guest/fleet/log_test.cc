// What hosts make of a log that is trimmed, tampered with or restored.
#include <ranges>

#include "tests/guest/fleet/site.h"

namespace capfence::test {
namespace {

uint64_t PositionOf(const Daemon& host) { return host.Get("/v1/fleet").Number("position"); }

std::string KeyAt(uint64_t position) { return fmt::format("/capfence/log/{:020}", position); }

bool HasNoted(Daemon& host, std::string_view change) {
  return std::ranges::any_of(host.TakeRecords("fleet"),
                             [&](const Json& record) { return record.Text("change") == change; });
}

bool HasLogged(const Daemon& host, std::string_view text, size_t from = 0) {
  return host.process().Errors().find(text, from) != std::string::npos;
}

// Two of these make a snapshot of two parts.
std::string LargeRules() { return "#" + std::string(size_t{300} << 10, 'x') + "\n" + kOpenNetwork; }

// Whether a record that calls for a snapshot is newer than the snapshot. The oldest key is first.
bool IsSnapshotDue(const Strings& keys) {
  constexpr std::string_view kLog = "/capfence/log/";
  for (const std::string& key : std::views::reverse(keys)) {
    if (key == "/capfence/snapshot") return false;
    if (key.starts_with(kLog) &&
        std::stoull(key.substr(kLog.size())) % Site::kRecordsPerSnapshot == 0) {
      break;
    }
  }
  return true;
}

TEST_F(Fleet, AHostThatMissedTheTrimmedLogReloads) {
  Puppet task = Start(c, "task");
  b.Create("sink");
  const Address other("127.0.0.2", 9);
  const Held root = Root(a, "net:connect", {"127.0.0.1"});
  const Held given = Give(a, root, "c:task");
  Give(a, Root(a, "net:connect", {"127.0.0.2"}), "c:task");
  Site::Cut("c");
  const uint64_t left_at = PositionOf(a);
  a.Revoke(root);
  // As a host that died in an upload leaves it.
  site.Etcdctl({"put", "/capfence/parts/0000000000000000/000000000000", "abandoned"});
  a.Apply(LargeRules());
  const uint64_t epoch = a.Apply(LargeRules());
  const Held raw = Root(a, "net:raw", {});
  while (PositionOf(a) < left_at + 50) a.Revoke(Give(a, raw, "b:sink"));
  site.Compact();
  // No request waits for the upload that its record starts, and "a" also appends unasked.
  std::string keys;
  Await("the latest snapshot", [&] {
    keys = site.Etcdctl({"get", "--keys-only", "--sort-by=MODIFY", "--prefix", "/capfence/"});
    if (!IsSnapshotDue(Lines(keys))) return true;
    a.Revoke(Give(a, raw, "b:sink"));  // An append whose reply was lost starts no upload.
    return false;
  });
  const auto count = [&](std::string_view prefix) {
    return std::ranges::count_if(Lines(keys),
                                 [&](const std::string& key) { return key.starts_with(prefix); });
  };
  EXPECT_THAT(keys, Not(HasSubstr(KeyAt(left_at + 2))));
  EXPECT_LE(count("/capfence/log/"), 33);
  EXPECT_EQ(count("/capfence/parts/"), 2) << keys;

  Site::Heal("c");
  AwaitAllowed(c, task, other);
  EXPECT_EQ(task.Try(Probe, peer), Denied("revoked", given, peer.Text()));
  EXPECT_EQ(c.Show("task").Number("epoch"), epoch);
  for (int i = 0; i < 16; ++i) a.Apply(kOpenNetwork);  // Later snapshots are small again.
}

TEST_F(Fleet, KeysThatOutliveAMemberAreSwept) {
  const auto keys_under = [&](const std::string& prefix) {
    return site.Etcdctl({"get", "--keys-only", "--prefix", "/capfence/" + prefix});
  };
  const std::string members = keys_under("hosts/");
  site.Etcdctl({"put", "/capfence/inbox/00000000000000ab/late", ""});
  site.Etcdctl({"put", "/capfence/hosts/00000000000000ab", ""});
  Await("the sweep", [&] { return keys_under("hosts/00000000000000ab").empty(); });
  EXPECT_EQ(keys_under("inbox/00000000000000ab"), "");
  EXPECT_EQ(keys_under("hosts/"), members);
}

// "d" is alone under its prefix, so every record is its own. To hold up its first part, etcd takes
// requests as large as a record, but not as large as a part.
TEST_F(Fleet, AnUploadThatIsOvertakenLeavesNoPart) {
  site.KillMember(0);
  site.StartMember(0, {fmt::format("--max-request-bytes={}", 400 << 10)});
  const Daemon d(Concat(site.Joining("d", "60s"), {"--etcd-prefix=/apart/"}));
  AwaitLease(d, "held");
  while (PositionOf(d) < Site::kRecordsPerSnapshot - 2) d.Apply(kOpenNetwork);
  d.Apply(LargeRules());
  d.Apply(LargeRules());
  Await("etcd to refuse the part", [&] { return HasLogged(d, "request is too large"); });

  site.Etcdctl({"put", "/apart/snapshot", "/apart/parts/0000000000000000/"});  // Another's switch.
  site.KillMember(0);
  site.StartMember(0);
  Await("the end of the upload", [&] { return HasLogged(d, "upload is over"); });
  Patiently([&] { return d.TryApply(kOpenNetwork); }).Ok();
  EXPECT_EQ(site.Etcdctl({"get", "--keys-only", "--prefix", "/apart/parts/"}), "");
}

TEST_F(Fleet, WhatEtcdFindsTooLargeHoldsUpNoRevocation) {
  Puppet task = Start(b, "task");
  const Address other("127.0.0.2", 9);
  const Held first = Give(a, Root(a, "net:connect", {"127.0.0.1"}), "b:task");
  const Held root = Root(a, "net:connect", {"127.0.0.2"});
  const Held second = Give(a, root, "b:task");
  site.KillMember(0);
  site.StartMember(0, {fmt::format("--max-request-bytes={}", 200 << 10)});
  const auto rules = [](size_t kib) {
    return "#" + std::string(kib << 10, 'x') + "\n" + kOpenNetwork;
  };
  for (int i = 0; i < 2; ++i) Patiently([&] { return a.TryApply(rules(110)); }).Ok();
  const uint64_t due = (PositionOf(a) / Site::kRecordsPerSnapshot + 1) * Site::kRecordsPerSnapshot;
  while (PositionOf(a) < due && !HasLogged(a, "too large")) a.TryRemint(root.token, "b:task").Ok();
  Await("etcd to refuse the snapshot", [&] { return HasLogged(a, "too large"); });
  EXPECT_EQ(task.Try(Probe, peer), kAllowed);
  EXPECT_EQ(a.Request("DELETE", "/v1/capabilities/" + first.id).body.Code(), "ok");
  EXPECT_EQ(task.Try(Probe, peer), Denied("revoked", first, peer.Text()));

  const std::string policy = site.directory() + "/large.toml";
  WriteFile(policy, PolicyWith(rules(210)));
  const size_t logged = a.process().Errors().size();
  Process apply = a.StartCli({"policy", "apply", policy});
  Await("etcd to refuse the policy", [&] { return HasLogged(a, "too large", logged); });
  EXPECT_EQ(task.Try(Probe, other), kAllowed);
  EXPECT_EQ(a.Request("DELETE", "/v1/capabilities/" + root.id).body.Code(), "ok");
  EXPECT_EQ(task.Try(Probe, other), Denied("revoked", second, other.Text()));
  EXPECT_FALSE(HasEnded(apply.pid()));

  site.KillMember(0);
  site.StartMember(0);
  EXPECT_EQ(apply.Wait().status, 0);
  Await("the end of the upload", [&] { return HasLogged(a, "upload is over"); });
  for (int i = 0; i < 16; ++i) a.Apply(kOpenNetwork);  // Later snapshots are small again.
}

TEST_F(Fleet, WritingToEtcdGrantsNothing) {
  Puppet task = Start(b, "task");
  const Held root = Root(a, "net:connect", {"127.0.0.1"});
  const Held given = Give(a, root, "b:task");
  std::string offer;
  for (const std::string& value :
       Lines(site.Etcdctl({"get", "--print-value-only", "--prefix", "/capfence/log/"}))) {
    if (value.find(R"("kind":"offer")") != std::string::npos) offer = value;
  }
  const Json record = Json::Parse(offer.substr(offer.find(' ')));
  a.Revoke(root);
  a.Apply(kOpenNetwork);

  const uint64_t next = PositionOf(a) + 1;
  std::string moved = offer;
  const std::string position = fmt::format(R"("position":{})", record.Number("position"));
  moved.replace(moved.find(position), position.size(), fmt::format(R"("position":{})", next));
  for (const std::string& value : {offer, moved, std::string("junk")})
    site.Etcdctl({"put", "--", KeyAt(next), value});
  a.Apply(kOpenNetwork);
  EXPECT_EQ(task.Try(Probe, peer), Denied("revoked", given, peer.Text()));

  site.Etcdctl({"put", "/capfence/head", "junk"});
  AwaitLease(c, "lapsed");
  Await("c to name the cause", [&] {
    const Json fleet = c.Get("/v1/fleet");
    return !fleet["problem"].is_null() &&
           fleet.Text("problem").find("not written with this fleet key") != std::string::npos;
  });
  const uint64_t reached = PositionOf(a);
  site.Etcdctl({"del", "--prefix", "/capfence/"});
  site.AwaitHealth();
  EXPECT_GE(PositionOf(b), reached);
  EXPECT_EQ(task.Try(Probe, peer), Denied("revoked", given, peer.Text()));
}

// With the only hosts that know better paused, it is all up to "c".
TEST_F(Fleet, PuttingOldValuesBackRevivesNothing) {
  Puppet task = Start(c, "task");
  const Held root = Root(a, "net:connect", {"127.0.0.1"});
  const Held given = Give(a, root, "c:task");
  AwaitAllowed(c, task, peer);
  Site::Cut("c");
  const Strings before = Concat(Lines(site.Etcdctl({"get", "/capfence/head"})),
                                Lines(site.Etcdctl({"get", "--prefix", "/capfence/hosts/"})));
  const uint64_t reached =
      Json::Parse(before.at(1).substr(before.at(1).find(' '))).Number("position");
  EXPECT_EQ(a.Revoke(root).Texts("lapsed"), Strings{"c"});
  for (const Daemon* host : {&a, &b}) host->process().Signal(SIGSTOP);
  site.Etcdctl({"del", KeyAt(reached + 1), "/capfence/log0"});
  for (size_t i = 0; i + 1 < before.size(); i += 2)
    site.Etcdctl({"put", "--", before[i], before[i + 1]});

  Site::Heal("c");
  Await("c to be back", [&] {
    return c.Get("/v1/fleet")["problem"] == "back in touch, and waiting to hear from a";
  });
  const Json fleet = c.Get("/v1/fleet");
  EXPECT_EQ(fleet.Objects("hosts").at(0)["position"], nullptr) << "a copy passed for a's status";
  AwaitBootTime(BootNow() + 5'000'000'000);  // Longer than c's lease.
  EXPECT_EQ(task.Try(Probe, peer), Denied("lease_lapsed", given, peer.Text()));
  a.process().Signal(SIGCONT);
  AwaitLease(c, "held");
  EXPECT_EQ(task.Try(Probe, peer), Denied("revoked", given, peer.Text()));
}

TEST_F(Fleet, AnOfferFromBeforeALapseIsNotTakenUpAfterIt) {
  Puppet task = Start(c, "task");
  const Held root = Root(a, "net:connect", {"127.0.0.1"});
  a.Revoke(Give(a, Root(a, "net:raw", {}), "c:task"));  // Now "a" has read c's clock.
  Await("a quiet log", [&] {
    const std::string last = site.Etcdctl({"get", "--print-value-only", KeyAt(PositionOf(c))});
    return last.find(R"("revoked":[],)") != std::string::npos && PositionOf(a) == PositionOf(c);
  });
  Site::Cut("c");
  const std::string head = Lines(site.Etcdctl({"get", "/capfence/head"})).at(1);
  const std::string key = KeyAt(PositionOf(a) + 1);
  EXPECT_EQ(a.TryDelegate(root.id, "c:task").Code(), "host_unreachable");
  const std::string offer = Lines(site.Etcdctl({"get", key})).at(1);
  ASSERT_THAT(offer, HasSubstr(R"("kind":"offer")"));
  a.Revoke(root);
  for (const Daemon* host : {&a, &b}) host->process().Signal(SIGSTOP);
  site.Etcdctl({"del", key, "/capfence/log0"});
  site.Etcdctl({"del", "--prefix", "/capfence/hosts/"});
  site.Etcdctl({"put", "--", "/capfence/head", head});
  Site::Heal("c");
  AwaitLease(c, "held");

  const uint64_t before = PositionOf(c);
  site.Etcdctl({"put", "--", key, offer});
  Await("c to read the offer", [&] { return PositionOf(c) > before; });
  EXPECT_EQ(task.Try(Probe, peer), NoCapability("net:connect", peer.Text()));
}

// "c" never sees the revocation, and the restored etcd has never held it.
TEST_F(Fleet, ARestoredEtcdTakesNoHostBack) {
  Puppet task = Start(c, "task");
  const Held root = Root(a, "net:connect", {"127.0.0.1"});
  const Held given = Give(a, root, "c:task");
  AwaitAllowed(c, task, peer);
  Site::Cut("c");
  site.BackUp();
  Patiently([&] { return a.Request("DELETE", "/v1/capabilities/" + root.id).body; }).Ok();
  const uint64_t epoch = Patiently([&] { return a.TryApply(kOpenNetwork); }).Ok().Number("epoch");
  const uint64_t position = PositionOf(a);

  site.Restore();
  Await("the repair", [&] { return HasNoted(a, "log_repaired") || HasNoted(b, "log_repaired"); });
  Site::Heal("c");
  Await("c to catch up", [&] {
    EXPECT_EQ(task.Call(Probe, peer), -EACCES);
    return c.Get("/v1/fleet")["lease"] == "held";
  });
  EXPECT_EQ(c.Get("/v1/capabilities/" + given.id)["state"], "revoked");
  for (const Daemon* host : {&a, &b, &c}) {
    EXPECT_GE(PositionOf(*host), position);
    EXPECT_EQ(host->Get("/v1/status").Number("epoch"), epoch);
  }
}

// After the restore, only "a" and "d" know of the revocation, and neither can say so.
TEST_F(Fleet, ARestoreRevivesNothingWhoeverIsDown) {
  Daemon d(site.Joining("d", "4s"));
  Puppet task = Start(c, "task");
  const Address second("127.0.0.2", 9);
  const Address third("127.0.0.3", 9);
  const Held root = Root(d, "net:connect", {"127.0.0.1"});
  const Held given = Give(d, root, "c:task");
  const Held witnessed = Give(b, Root(b, "net:connect", {"127.0.0.2"}), "c:task");
  const Held kept = Give(b, Root(b, "net:connect", {"127.0.0.3"}), "c:task");
  const Held unheard = Give(b, Root(b, "net:raw", {}), "c:task");
  for (const Address& address : {peer, second, third}) AwaitAllowed(c, task, address);
  Site::Cut("c");
  EXPECT_EQ(a.Revoke(witnessed).Texts("lapsed"), Strings{"c"});

  // A third host's revocation does not return while neither the holder nor the giver knows.
  Site::Cut("b");
  site.BackUp();
  Await("a to be back", [&] { return a.Get("/v1/fleet")["problem"].is_null(); });
  Process revoke = a.StartCli({"cap", "revoke", unheard.id});
  Await("a to wait for the giver", [&] {
    return HasEnded(revoke.pid()) || a.Get("/v1/fleet").Texts("waiting_for") == Strings{"b", "c"};
  });
  const Json revoked =
      Patiently([&] { return d.Request("DELETE", "/v1/capabilities/" + root.id).body; });
  EXPECT_EQ(revoked.Texts("lapsed"), Strings{"c"});
  EXPECT_FALSE(HasEnded(revoke.pid()));

  d.Stop(SIGKILL);
  a.process().Signal(SIGSTOP);
  site.Restore();
  Await("b to drop its watch", [&] { return !b.Get("/v1/fleet")["problem"].is_null(); });
  for (const char* node : {"b", "c"}) Site::Heal(node);
  Await("what b vouches for", [&] {
    const bool is_back = task.Call(Probe, third) >= 0;
    EXPECT_EQ(task.Call(Probe, peer), -EACCES);
    return is_back;
  });
  Strings silent;
  for (const Json& record : c.TakeRecords("fleet")) {
    if (record.Text("change") == "giver_silent") silent.push_back(record.Text("host"));
  }
  EXPECT_EQ(silent, Strings{"d"});
  EXPECT_EQ(c.Get("/v1/capabilities/" + given.id)["state"], "revoked");
  EXPECT_EQ(c.Get("/v1/capabilities/" + kept.id)["state"], "live");
  EXPECT_EQ(task.Try(Probe, peer), Denied("revoked", given, peer.Text()));
  EXPECT_EQ(task.Try(Probe, second), Denied("revoked", witnessed, second.Text()));

  a.process().Signal(SIGCONT);
  if (revoke.Wait().status == 0) {
    EXPECT_EQ(c.Get("/v1/capabilities/" + unheard.id)["state"], "revoked");
  }
  Await("the removal", [&] { return a.Cli({"fleet", "remove", "d"}).status == 0; });
}

}  // namespace
}  // namespace capfence::test
