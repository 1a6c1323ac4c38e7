#include "store/store.h"

#include <gtest/gtest.h>
#include <sys/stat.h>

#include <fstream>

#include "base/files.h"
#include "graph/imports.h"
#include "graph/taps.h"
#include "tests/unit/graph/world.h"
#include "tests/unit/store/scratch.h"

namespace capfence {
namespace {

using namespace std::chrono_literals;

constexpr Class kRaw = Class::kNetRaw;

// A world that records each commit in a store.
struct Stored : World {
  Stored() {
    record = [this](const Change& change) { return store->Record(change); };
    Restart();
  }

  Result<> TryRestart() {
    store.reset();
    CF_ASSIGN(store, Store::Open(path));
    CF_ASSIGN(Snapshot snapshot, store->Load());
    CF_ASSIGN(keys, store->LoadKeys());
    graph = Graph({}, std::move(snapshot));
    return {};
  }
  void Restart() { ASSERT_EQ(DetailOf(TryRestart()), "no error"); }

  void ExpectARestartChangesNothing() {
    const auto before = Describe(graph);
    Restart();
    EXPECT_EQ(Describe(graph), before);
  }

  void Edit(const std::string& sql) {
    store.reset();
    ASSERT_EQ(DetailOf(Must(Database::Open(path)).RunScript(sql)), "no error");
  }

  ScratchDir dir;
  std::string path = dir / "state.db";
  std::optional<Store> store;
};

struct StoreTest : testing::Test, Stored {};

TEST_F(StoreTest, KeepsFamiliesAndLearners) {
  Must(TryCreate({.name = "top", .learning = true}));
  Must(TryCreateChild("top", "a"));
  Must(TryCreateChild("top/a", "b"));
  Suspend("top/a");
  ExpectARestartChangesNothing();
  Destroy("top");
  EXPECT_EQ(graph.live_sandbox_count(), 0);
}

TEST_F(StoreTest, KeepsTaps) {
  Create("vm");
  const Tap full{"tap\xff", "/run/netns/a b", {Must(ParseGuestAddress("fd00::/64"))}, 0x5452};
  for (const Tap& tap : {full, Tap{"tap1"}})
    Commit(PlanBindTap(graph, kOperator, Named("vm"), tap));
  Restart();
  EXPECT_EQ(Named("vm").taps, (std::vector{full, Tap{"tap1"}}));
}

TEST_F(StoreTest, KeepsOwnersAndRequestsUntilTheirSandboxGoes) {
  Commit(PlanCreate(graph, Principal::User(1000, "alice"),
                    {.name = "own", .home = "/home/a\xff", .nested = true}, now));
  Must(TryApprove(kOperator, Ask("own@alice", "10.0.0.1", "odd \xff\n")));
  Deny(Ask("own@alice", "10.0.0.2"));
  Ask("own@alice", "example.test:443");
  ExpectARestartChangesNothing();
  EXPECT_EQ(graph.RequestsOf(Named("own@alice").id).size(), 3);
  Destroy("own@alice");
  Restart();
  EXPECT_TRUE(ListRequests(graph, kOperator, true).empty());
}

TEST_F(StoreTest, KeepsTheApprovalOfARequestThatAMintCovered) {
  Create("agent");
  const uint64_t id = Ask("agent", "10.0.0.1");
  Mint("agent", Class::kNetConnect, {"10.0.0.0/24"});
  ExpectARestartChangesNothing();
  EXPECT_EQ(graph.FindRequest(id)->state, RequestState::kApproved);
}

TEST_F(StoreTest, KeepsAnIdempotencyRecordForAnHour) {
  constexpr BootTime kHour = std::chrono::nanoseconds(1h).count();
  Change change = graph.NewChange(ChangeKind::kRevoke, kOperator);
  change.idempotency = {.key = "key", .reply = "{}", .expires = Store::kIdempotencyLifetime};
  ASSERT_TRUE(store->Record(change));
  Restart();
  ASSERT_TRUE(store->DropExpiredIdempotencyRecords(kHour - 1));
  EXPECT_TRUE(Must(store->FindIdempotencyRecord("key", kHour - 1)));
  EXPECT_FALSE(Must(store->FindIdempotencyRecord("key", kHour)));
  ASSERT_TRUE(store->DropExpiredIdempotencyRecords(kHour));
  EXPECT_FALSE(Must(store->FindIdempotencyRecord("key", 0)));
}

TEST_F(StoreTest, KeepsRoomToRewriteEveryPage) {
  const std::string padding = "#" + std::string(size_t{1000} << 10, 'x');
  for (int i = 0; i < 20; ++i) Publish(padding);
  Create("agent");
  store.reset();
  EXPECT_GT(std::filesystem::file_size(path + "-reserve"), 2 * std::filesystem::file_size(path));
}

TEST_F(StoreTest, StartsWithEpochOneAndAKeyAndIdOfItsOwn) {
  EXPECT_EQ(graph.epochs().Latest().number, 1);
  EXPECT_EQ(graph.epochs().Latest().text, DefaultPolicyText());
  const uint64_t id = store->id();
  const std::string token = keys.Sign({});
  Restart();
  EXPECT_EQ(store->id(), id);
  EXPECT_EQ(CodeOf(keys.Verify(token)), "ok");
  const Stored other;
  EXPECT_NE(other.store->id(), id);
  EXPECT_EQ(CodeOf(other.keys.Verify(token)), "forged");
}

TEST_F(StoreTest, GivesBackEverything) {
  Must(TryCreate({.name = "a", .group = "g", .ends_with = ProcessId{4142, UINT64_MAX - 1}}));
  Create("b");
  Create("gone");
  const CapabilityId root = Mint("a", Class::kNetBind, {"10.0.0.0/8:80-90", "[::1]"},
                                 {.except = {"10.1.0.0/16"}, .ttl = 1h});
  const std::string token = TokenOf(Delegate(root, "b", {.terms = {.delegable = false}}));
  Delegate(Delegate(root, "gone"), "b");
  Mint("b", Class::kUnixConnect, {"@*", "@name", "/run"}, {{"**/.env"}});
  Mint("b", kRaw, {});
  Destroy("gone");
  Create("gone");
  Suspend("a");
  Publish("# Never bound, and not ASCII: \xc3\xa9\r\n");
  Publish(DefaultPolicyText());
  Must(TryRebind("b"));
  ExpectARestartChangesNothing();
  EXPECT_EQ(CodeOf(TryVerify(token)), "ok");
  EXPECT_EQ(Commit(PlanRevoke(graph, kOperator, At(root))).revoked.size(), 2);
  ExpectARestartChangesNothing();
}

TEST_F(StoreTest, KeepsWhichHostACapabilityCameFrom) {
  Create("a");
  const Import import{
      .parent = {.id = 6, .cls = kRaw, .scopes = Everything(kRaw), .origin = Interned("east")},
      .giver = {.group = "default"},
      .token_epoch = 1,
      .receiver = "a",
      .request = {.terms = {.id = 7}}};
  Commit(PlanImport(graph, import, now));
  const CapabilityId passed = Delegate(7, "a");
  const CapabilityId local = Mint("a", kRaw, {});
  ExpectARestartChangesNothing();
  const auto source = [this](CapabilityId id) {
    return fmt::format("{}:{}", At(id).origin.text(), At(id).imported);
  };
  EXPECT_EQ(source(7), "east:true");
  EXPECT_EQ(source(passed), "east:false");
  EXPECT_EQ(source(local), ":false");
  EXPECT_EQ(graph.imports(), std::set<CapabilityId>{7});
  Commit(PlanRevokeImports(graph, {7}));
  Restart();
  EXPECT_EQ(source(7), "east:true");
  EXPECT_EQ(graph.imports(), std::set<CapabilityId>());
}

TEST_F(StoreTest, KeepsEveryByteOfAPathOrName) {
  Create("a");
  std::map<CapabilityId, ScopeSet> minted;
  for (int byte = 0; byte < 256; ++byte) {
    const std::string odd(3, static_cast<char>(byte));
    Texts scopes = {FormatScope(AbstractScope{false, odd.substr(0, 1)})};
    if (byte != 0 && byte != '/')
      scopes.push_back(PathScopeText(fmt::format("/{0}/\\x41{0}", odd)));
    const CapabilityId id = Mint("a", Class::kUnixConnect, scopes);
    minted[id] = At(id).scopes;
  }
  Restart();
  for (const auto& [id, scopes] : minted) EXPECT_EQ(At(id).scopes, scopes);
}

TEST_F(StoreTest, AnEpochKeepsWhereItsLinksLedAndOutlivesTodaysLimits) {
  Epoch epoch = EpochOf(R"(classes."fs:read".allow = ["/link"])");
  epoch.text += "\n#" + std::string(Limits().policy_bytes, 'x');
  epoch.resolved_paths = {{"/link", "/target\xff"}};
  Commit(PlanPublish(graph, kOperator, epoch, {.force = true}));
  Restart();
  EXPECT_EQ(graph.epochs().Latest().resolved_paths, epoch.resolved_paths);
  EXPECT_EQ(graph.epochs().CeilingOf(2, "default")[Class::kFsRead].scopes,
            SetOf(Class::kFsRead, {"/target\\xff"}));
}

TEST_F(StoreTest, TheDeadAreForgottenOldestFirstAcrossARestart) {
  Create("a");
  std::vector<CapabilityId> ids;
  while (ids.size() < kDeadKept + 3) ids.push_back(Mint("a", kRaw, {}));
  for (const CapabilityId id : ids) Revoke(id);
  Restart();
  ids.resize(3);
  EXPECT_EQ(graph.ForgetOldestDead(), ids);
  ASSERT_TRUE(store->Forget({}, ids));
  ExpectARestartChangesNothing();
}

TEST_F(StoreTest, AForgottenSandboxKeepsItsIdAndItsEpochsStaleness) {
  Publish("");
  Create("a");
  const std::array ids = {Named("a").id};
  Destroy("a");
  ASSERT_TRUE(store->Forget(ids, graph.ForgetSandbox(ids[0])));
  ExpectARestartChangesNothing();
  EXPECT_GT(graph.next_sandbox_id(), ids[0]);
  EXPECT_EQ(graph.epochs().Stale(1, "default").count(), kAllClasses.size());
}

TEST_F(StoreTest, ATransactionThatFailsHalfWayLeavesNothing) {
  Create("a");
  const CapabilityId id = Mint("a", kRaw, {});
  Change change = Must(PlanPublish(graph, kOperator, EpochOf(""), {.apply = true, .force = true}));
  change.minted.push_back(At(id));  // Written last, and its id is taken.
  EXPECT_EQ(CodeOf(TryCommit(change)), "system");
  EXPECT_EQ(Describe(Graph({}, Must(store->Load()))), Describe(graph));
  Apply("");
  ExpectARestartChangesNothing();
}

TEST_F(StoreTest, AFullDiskRefusesACommitAndTakesTheNext) {
  Create("a");
  const Result<Change> refused = [&] {
    const FullDisk full(std::filesystem::file_size(path + "-wal") + 5000);
    return TryCreate({{.grants = {Must(ParseGrant("net:raw"))}}, "b"});
  }();
  EXPECT_EQ(CodeOf(refused), "system");
  Create("c");
  ExpectARestartChangesNothing();
}

TEST_F(StoreTest, RefusesANewerSchemaAndLeavesItAlone) {
  Edit(fmt::format("PRAGMA user_version = {}", StoreMigrations().size() + 1));
  const std::string before = Must(ReadFile(path));
  EXPECT_NE(DetailOf(TryRestart()).find(path + " has schema version 7"), std::string::npos);
  EXPECT_TRUE(Must(ReadFile(path)) == before);
}

void ExpectNamedAsDamaged(Stored& stored) {
  const Result<> started = stored.TryRestart();
  EXPECT_EQ(CodeOf(started), "system");
  EXPECT_NE(DetailOf(started).find(stored.path), std::string::npos) << DetailOf(started);
}

TEST_F(StoreTest, NamesAFileThatIsNoDatabase) {
  store.reset();
  std::ofstream(path) << std::string(8192, 'x');
  ExpectNamedAsDamaged(*this);
}

TEST_F(StoreTest, NamesAFileThatWasCutShort) {
  store.reset();
  std::filesystem::resize_file(path, std::filesystem::file_size(path) / 2);
  ExpectNamedAsDamaged(*this);
}

TEST(DamagedRows, AreNamedWithTheirFile) {
  for (const char* damage :
       {"DELETE FROM meta", "DELETE FROM keys", "UPDATE keys SET secret = x'00'",
        "DELETE FROM epochs", "DELETE FROM sandboxes", "DROP TABLE capabilities",
        "UPDATE epochs SET text = '['", "UPDATE capabilities SET class = 'net:what'",
        "UPDATE capabilities SET exceptions = x'2100'"}) {
    SCOPED_TRACE(damage);
    Stored stored;
    stored.Create("a");
    stored.Mint("a", Class::kNetConnect, {"10.0.0.0/8"});
    stored.Edit(damage);
    ExpectNamedAsDamaged(stored);
  }
}

// Rewinding the counters stands for a power loss, which takes all commits since the last sync.
TEST_F(StoreTest, StartingAfreshRepeatsNoFenceValueAndNoId) {
  Apply("");
  const std::string token = keys.Sign({});
  for (const int commits : {0, 1, 1000, 1001, 1002}) {
    for (int i = 0; i < commits; ++i) Must(TryCreate({}));
    const Fence last_fence = graph.fence();
    const SandboxId next_id = graph.next_sandbox_id();
    Edit("UPDATE meta SET fence = 1, next_sandbox_id = 1");
    Restart();
    ASSERT_TRUE(store->StartAfresh());
    Restart();
    EXPECT_GT(graph.fence(), last_fence);
    EXPECT_GE(graph.next_sandbox_id(), next_id);
    EXPECT_TRUE(graph.sandboxes().empty());
  }
  EXPECT_EQ(graph.epochs().Latest().number, 2);
  EXPECT_EQ(CodeOf(keys.Verify(token)), "ok");
}

TEST_F(StoreTest, AnOlderCopyRevivesNoKeyAndNoEpoch) {
  const std::string token = keys.Sign({});
  store.reset();
  std::filesystem::copy_file(path, dir / "copy");
  Restart();
  Apply("# narrower");
  Apply("# narrowest");
  Change rotation = graph.NewChange(ChangeKind::kRotateKey, kOperator);
  rotation.added_key = {2, RandomBytes(Keyring::kKeyBytes)};
  Commit(rotation);
  Restart();
  Change retirement = graph.NewChange(ChangeKind::kRetireKey, kOperator);
  retirement.retired_key = 1;
  Commit(retirement);
  const Fence last_fence = graph.fence();

  store.reset();
  std::filesystem::rename(dir / "copy", path);
  Restart();
  ASSERT_EQ(CodeOf(keys.Verify(token)), "ok");
  EXPECT_EQ(Must(store->StartAfresh()).size(), 3);
  Restart();
  EXPECT_NE(CodeOf(keys.Verify(token)), "ok");
  EXPECT_EQ(graph.epochs().Latest().number, 3);
  EXPECT_EQ(graph.epochs().Latest().text, "# narrowest");
  EXPECT_GT(graph.fence(), last_fence);
  EXPECT_TRUE(Must(store->StartAfresh()).empty());
}

TEST_F(StoreTest, ItsFilesAreMadeAgainIfTheyAreRemoved) {
  Apply("# kept");
  Create("a");
  for (const char* suffix : {"", "-wal", "-shm"}) std::filesystem::remove(path + suffix);
  EXPECT_TRUE(store->IsDetached());
  Create("b");
  EXPECT_FALSE(store->IsDetached());
  ExpectARestartChangesNothing();
}

TEST_F(StoreTest, ANewOneInPlaceOfALostOneKeepsTheLatestPolicy) {
  Apply("# kept");
  store.reset();
  std::filesystem::remove(path);
  Restart();
  Must(store->StartAfresh());
  Restart();
  EXPECT_EQ(graph.epochs().Latest().number, 2);
  EXPECT_EQ(graph.epochs().Latest().text, "# kept");
}

TEST_F(StoreTest, AnEpochKeepsTheReachOfItsDeny) {
  const std::string text =
      "classes.'fs:read' = {allow = ['/'], deny = ['/a']}\nclasses.'fs:write'.allow = ['/']";
  Publish(text);
  Publish(text);
  Edit("UPDATE epochs SET wide_deny = 0 WHERE number = 2");
  Restart();
  const auto writable = [this](EpochNumber number) {
    return Contains(graph.epochs().CeilingOf(number, "default")[Class::kFsWrite].scopes,
                    PathScope{"/a"});
  };
  EXPECT_TRUE(writable(2));
  EXPECT_FALSE(writable(3));
}

TEST_F(StoreTest, EpochsThatNothingUsesLeaveMemoryAndCanBeReadAgain) {
  Create("old");
  for (int i = 2; i <= 40; ++i) Publish(fmt::format("# {}", i));
  graph.SetEpochLoader([this](EpochNumber number) { return store->LoadEpoch(number); });
  graph.UnloadUnusedEpochs();
  const auto is_loaded = [](const auto& entry) { return entry.second.loaded != nullptr; };
  EXPECT_LE(std::ranges::count_if(graph.epochs().all(), is_loaded), 2 + Epochs::kSpare);
  EXPECT_TRUE(is_loaded(*graph.epochs().all().find(1)));
  EXPECT_FALSE(is_loaded(*graph.epochs().all().find(7)));
  EXPECT_EQ(graph.epochs().At(7).text, "# 7");
}

TEST(StoreFiles, AreForTheirOwnerAloneWhateverTheUmask) {
  const mode_t before = umask(0);
  const Stored stored;
  umask(before);
  for (const char* suffix : {"", "-wal", "-shm"}) {
    EXPECT_EQ(static_cast<int>(std::filesystem::status(stored.path + suffix).permissions()), 0600);
  }
}

}  // namespace
}  // namespace capfence
