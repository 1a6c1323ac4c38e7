// What release 0.1.0 wrote, in tests/upgrade/0.1.0, opens whole.
#include <gmock/gmock.h>
#include <sys/wait.h>

#include <boost/json/parse.hpp>

#include "audit/verify.h"
#include "base/checkpoint.h"
#include "base/encoding.h"
#include "base/files.h"
#include "fleet/replica.h"
#include "store/store.h"
#include "tests/unit/graph/world.h"
#include "tests/unit/policy/interpreter.h"
#include "tests/unit/store/scratch.h"

namespace capfence {

namespace {
std::string_view fatal_step;
}

void Checkpoint(std::string_view step) {
  if (step == fatal_step) std::raise(SIGKILL);
}

namespace {

namespace json = boost::json;

std::string Fixture(std::string_view name) {
  return fmt::format("{}/upgrade/0.1.0/{}", CAPFENCE_TESTS_DIR, name);
}

std::string LineIn(std::string_view name) {
  const std::string text = Must(ReadFile(Fixture(name)));
  return text.substr(0, text.find('\n'));
}

// What the release's API said of its own state.
json::value Said(std::string_view route) {
  return json::parse(Must(ReadFile(Fixture(fmt::format("{}.json", route)))));
}

std::vector<std::string> TextsOf(const json::value& array) {
  std::vector<std::string> texts;
  for (const json::value& item : array.as_array()) texts.emplace_back(item.as_string());
  return texts;
}

struct FirstRelease : testing::Test {
  std::string Copy(const char* name, const char* as) const {
    std::filesystem::copy_file(Fixture(name), dir / as);
    return dir / as;
  }

  uint64_t Count(const char* query) const {
    uint64_t count = 0;
    Must(Must(Database::Open(path)).Run(query, {}, [&](Row& row) -> Result<> {
      count = row.Number("n");
      return {};
    }));
    return count;
  }
  uint64_t Version() const { return Count("SELECT user_version AS n FROM pragma_user_version"); }

  // In every column that the release had.
  void ExpectEveryRow() const {
    const ScratchDir other;
    std::filesystem::copy_file(Fixture("state.db"), other / "released.db");
    Database database = Must(Database::Open(path));
    Must(database.RunScript(fmt::format("ATTACH '{}' AS released", other / "released.db")));
    std::deque<std::string> queries;  // A statement is known by its address.
    Must(database.Run(
        "SELECT t.name AS tab, group_concat(c.name) AS columns FROM released.sqlite_schema t, "
        "pragma_table_info(t.name, 'released') c WHERE t.type = 'table' GROUP BY t.name",
        {}, [&](Row& row) -> Result<> {
          for (const auto& [one, two] : {std::pair("main", "released"), {"released", "main"}}) {
            queries.push_back(fmt::format("SELECT {0} FROM {2}.{1} EXCEPT SELECT {0} FROM {3}.{1}",
                                          row.Bytes("columns"), row.Bytes("tab"), one, two));
          }
          return {};
        }));
    EXPECT_EQ(queries.size(), 2 * 8);
    for (const std::string& query : queries) {
      const auto differs = [&](Row&) -> Result<> { return Fail(Code::kSystem, "{}", query); };
      EXPECT_EQ(DetailOf(database.Run(query.c_str(), {}, differs)), "no error");
    }
  }

  ScratchDir dir;
  std::string path = Copy("state.db", "state.db");
};

TEST_F(FirstRelease, ItsStoreIsMigratedWithEveryRow) {
  EXPECT_EQ(Version(), 1);
  Must(Store::Open(path));
  EXPECT_EQ(Version(), 6);
  ExpectEveryRow();
}

TEST_F(FirstRelease, ItsSandboxesAndCapabilitiesAreAsItShowedThemAndItsTokensHold) {
  Store store = Must(Store::Open(path));
  const Graph graph({}, Must(store.Load()));
  const Keyring keys = Must(store.LoadKeys());
  const json::array sandboxes = Said("sandboxes").at("sandboxes").as_array();
  ASSERT_EQ(sandboxes.size(), 2);
  for (const json::value& said : sandboxes) {
    const Sandbox& sandbox = *Must(graph.FindSandbox(said.at("name").as_string()));
    EXPECT_EQ(said.at("id"), sandbox.id);
    EXPECT_EQ(said.at("group").as_string(), sandbox.group);
    EXPECT_EQ(said.at("epoch"), sandbox.epoch);
    EXPECT_EQ(said.at("state") == "suspended", sandbox.suspended);
  }
  const json::array capabilities = Said("capabilities").at("capabilities").as_array();
  ASSERT_GE(capabilities.size(), 5);
  for (const json::value& said : capabilities) {
    SCOPED_TRACE(said.at("id").as_string());
    const Capability& capability =
        *Must(graph.FindCapability(ParseCapabilityId(said.at("id").as_string()).value()));
    if (!capability.revoked()) {
      const Claims claims = ClaimsOf(capability, said.at("epoch").to_number<EpochNumber>());
      EXPECT_EQ(Must(keys.Verify(said.at("token").as_string())), claims);
      EXPECT_EQ(said.at("token").as_string(), keys.Sign(claims));
    }
    EXPECT_EQ(said.at("class").as_string(), NameOf(capability.cls));
    EXPECT_EQ(said.at("state") == "revoked", capability.revoked());
    EXPECT_EQ(said.at("expires").is_null(), capability.expires == kNever);
    EXPECT_EQ(said.at("origin").is_string(), capability.leased());
    if (!TakesScope(capability.cls)) continue;
    EXPECT_EQ(TextsOf(said.at("scopes")), FormatScopes(capability.scopes.allow));
    EXPECT_EQ(TextsOf(said.at("except")), FormatScopes(capability.scopes.exclude));
  }
  EXPECT_THAT(keys.Ids(), testing::ElementsAre(1, 2));
  EXPECT_EQ(CodeOf(keys.Verify(LineIn("first-key.token"))), "ok");
}

TEST_F(FirstRelease, ItsIdempotencyRecordHolds) {
  const std::optional<IdempotencyRecord> record =
      Must(Must(Store::Open(path)).FindIdempotencyRecord("apply", 0));
  ASSERT_TRUE(record);
  EXPECT_EQ(json::parse(record->reply), Said("apply-reply"));
}

TEST_F(FirstRelease, ItsEpochsMeanWhatTheyMeant) {
  const Graph graph({}, Must(Must(Store::Open(path)).Load()));
  const Epoch& epoch = graph.epochs().At(2);
  EXPECT_EQ(epoch.text, Must(ReadFile(Fixture("policy.toml"))));
  EXPECT_THAT(FormatScopes(epoch.policy.base[Class::kFsRead].scopes.exclude),
              testing::Contains("/srv/real"));
  // So the file means the same when it is published again, or reaches a host of another release.
  EXPECT_EQ(epoch.policy.syscalls, Must(ParsePolicy(epoch.text)).syscalls);

  Filter released(Filter::Compiled{DecodeBase64Url(LineIn("filter.base64url")).value()});
  Filter ours(epoch.policy.syscalls);
  std::vector<std::string> changed;
  for (int number = 0; number < 1024; ++number) {
    if (ours.Run(number) != released.Run(number)) changed.push_back(SyscallName(number));
  }
  // All were on its list. The first three pass no hook, and the libseccomp of its host did not know
  // the others.
  EXPECT_THAT(changed,
              testing::ElementsAre("splice", "tee", "vmsplice", "uretprobe", "uprobe", "mseal",
                                   "setxattrat", "getxattrat", "listxattrat", "removexattrat"));
  EXPECT_EQ(epoch.deny_reach, DenyReach::kOwnTable);
}

TEST_F(FirstRelease, AnEpochsCallsAreReadAsTheyWereStored) {
  Must(Store::Open(path));
  Must(Must(Database::Open(path)).RunScript("UPDATE epochs SET syscalls = 'brk read'"));
  const Snapshot snapshot = Must(Must(Store::Open(path)).Load());
  EXPECT_THAT(snapshot.epochs.back()->policy.syscalls, testing::ElementsAre("brk", "read"));
}

TEST_F(FirstRelease, AnEpochOpensThoughItAllowsWhatNoNewOneMay) {
  Must(Must(Database::Open(path))
           .RunScript("UPDATE epochs SET text = 'syscalls.allow = [\"file_setattr\", \"later\"]'"));
  const Snapshot snapshot = Must(Must(Store::Open(path)).Load());
  EXPECT_EQ(Filter(snapshot.epochs.back()->policy.syscalls).Run(469), kEnosys);
}

TEST_F(FirstRelease, ACrashInTheMigrationLosesNothing) {
  for (const auto& [step, version] : {std::pair("migrating", 1), {"migrated", 6}}) {
    const pid_t child = fork();
    if (child == 0) {
      fatal_step = step;
      _exit(Store::Open(path) ? 0 : 1);
    }
    int status = 0;
    ASSERT_EQ(waitpid(child, &status, 0), child);
    ASSERT_TRUE(WIFSIGNALED(status)) << step;
    EXPECT_EQ(Version(), version) << step;
    ExpectEveryRow();
  }
  EXPECT_EQ(Must(Must(Store::Open(path)).Load()).epochs.at(0)->policy.syscalls, BuiltInSyscalls());
}

TEST_F(FirstRelease, AMigrationThatFailsLeavesTheStoreToIt) {
  Must(Must(Database::Open(path)).RunScript("UPDATE epochs SET text = '[' WHERE number = 2"));
  EXPECT_THAT(DetailOf(Store::Open(path)), testing::HasSubstr(path + " is damaged: epoch 2"));
  EXPECT_EQ(Version(), 1);
  EXPECT_EQ(Count("SELECT count(*) AS n FROM pragma_table_info('epochs')"), 4);
}

TEST_F(FirstRelease, ItsAuditChainVerifies) {
  const audit::Verification verified = Must(audit::VerifyFile(Fixture("audit.jsonl")));
  EXPECT_FALSE(verified.flaw);
  EXPECT_EQ(verified.head.seq, std::ranges::count(Must(ReadFile(Fixture("audit.jsonl"))), '\n'));
}

// Its hosts refuse a field that they don't know, so this build must write the very same bytes.
TEST_F(FirstRelease, ItsFleetLogReadsAndIsWrittenAlike) {
  const std::string journal = Copy("fleet.db", "fleet.db");
  const fleet::Replica replica =
      Must(fleet::Replica::Open({Must(ReadFile(Fixture("fleet.key"))), "/capfence/"}, journal, 1));
  const fleet::Signer& signer = replica.signer();
  const fleet::Ledger& ledger = replica.ledger();
  const json::value said = Said("fleet");
  EXPECT_EQ(said.at("position"), ledger.head.position);
  EXPECT_EQ(ledger.members.size(), 2);
  EXPECT_EQ(ledger.epochs.at(2).text, Must(ReadFile(Fixture("policy.toml"))));

  const std::vector<std::string> records = Must(Must(fleet::Journal::Open(journal)).Load()).records;
  ASSERT_GE(records.size(), 5);
  for (const std::string& signed_text : records) {
    const auto record =
        Must(fleet::Decode<fleet::Record>(signer.Verify("record", signed_text).value()));
    EXPECT_EQ(signer.Sign("record", fleet::Encode(record)), signed_text);
  }
}

}  // namespace
}  // namespace capfence
