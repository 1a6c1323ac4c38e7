// Holds the daemon's records against docs/audit.schema.json.
#include <sys/mount.h>
#include <sys/stat.h>

#include <map>
#include <set>

#include "audit/files.h"
#include "base/files.h"
#include "tests/guest/audit/records.h"
#include "tests/guest/faults/rig.h"
#include "tests/guest/harness/account.h"

namespace capfence::test {
namespace {

void CommitInEveryWay(const Daemon& daemon) {
  daemon.Apply(kOpenNetwork);
  daemon.Create("old");
  const Held held = daemon.Mint("old", "net:connect", {"127.0.0.0/8"},
                                {{"ttl", "1h"}, {"except", List({"127.0.0.9"})}});
  daemon.ForcePublish(kOpenNetwork);
  daemon.Create("new");
  EXPECT_EQ(daemon.TryDelegate(held.token, "new").Code(), "epoch_mismatch");
  EXPECT_EQ(daemon.TryDelegate("nonsense", "nobody").Code(), "malformed");
  daemon.TryDelegate(daemon.TryRemint(held.token, "new").Text("token"), "new").Ok();
  for (const char* action : {"rebind", "suspend", "resume"}) daemon.Act(action, "old");
  daemon.Revoke(held);
  daemon.Apply(ConnectOnlyTo("127.0.0.0/8", kRequiresRaw));
  daemon.Mint("old", "net:raw");
  const Held needy = daemon.Mint("old", "net:connect", {"127.0.0.2"});
  EXPECT_EQ(daemon.TryDelegate(needy.token, "new").Code(), "prerequisite_missing");
  daemon
      .Post("/v1/sandboxes/old/vsock",
            {{"path", daemon.directory() + "/v"}, {"uid", 0}, {"gid", 0}})
      .Ok();
  daemon.Post("/v1/sandboxes/old/tap", {{"unbind", true}}).Ok();
  const Json container = daemon.Post("/v1/containers", {{"id", "box"}, {"root", "/opt"}}).Ok();
  daemon
      .Post("/v1/containers/start",
            {{"container", container["container"]}, {"pid", getpid()}, {"id", "box"}})
      .Ok();
  daemon.Act("destroy", "box");
  daemon.Act("destroy", "old");
  daemon
      .Post("/v1/secrets", {{"name", "key"}, {"hosts", List({"api.test"})}, {"value", "made up 1"}})
      .Ok();
  daemon.Post("/v1/secrets/key/rotate", {{"value", "made up 2"}}).Ok();
  daemon.Request("DELETE", "/v1/secrets/key").body.Ok();
  const uint64_t key = daemon.Post("/v1/keys", {}).Number("key");
  daemon.Request("DELETE", fmt::format("/v1/keys/{}", key - 1)).body.Ok();
}

void AskAsAUsersSandbox(const Daemon& daemon) {
  EXPECT_EQ(Account(daemon, "alice").Transcript(R"(capfence sandbox create own --nested >/dev/null
    capfence grant own --ro /opt >/dev/null
    for answer in deny approve; do
      id=$(capfence exec own -- capfence ask net:raw --reason $answer | grep -o '[0-9]*$')
      capfence request $answer $id --reason because >/dev/null
    done)"),
            "");
}

void BeDeniedInEveryWay(Puppet& agent) {
  EXPECT_EQ(agent.Call(Probe, Address("127.0.0.2", 9)), -EACCES);
  EXPECT_EQ(agent.Call(chroot, "/"), -EPERM);
  EXPECT_EQ(agent.Call(kill, getpid(), 0), -EPERM);
  BeDeniedAHostileName(agent);
}

// One record of each shape, since Python is slow here.
class Samples {
 public:
  void TakeFrom(const Daemon& daemon) {
    for (const std::string& line : Lines(daemon.Cli({"audit", "--json"}).out)) {
      const Json record = Json::Parse(line);
      std::string shape;
      for (const char* key : {"event", "class", "code", "reason", "mode", "caller"}) {
        shape += record.Has(key) ? record.Text(key) : "-";
      }
      by_shape_.try_emplace(shape, line);
      events_.insert(record.Text("event"));
    }
  }

  const std::set<std::string>& events() const { return events_; }

  std::vector<Json> records() const {
    std::vector<Json> all;
    all.reserve(by_shape_.size());
    for (const auto& [shape, line] : by_shape_) all.push_back(Json::Parse(line));
    return all;
  }

 private:
  std::map<std::string, std::string> by_shape_;
  std::set<std::string> events_;
};

TEST(AuditSchema, ARecordOfEveryEventConformsAndTheChainSurvivesAFullDisk) {
  Daemon daemon({"--ring-bytes=16384", "--log-file-bytes=8192", "--log-files=100"},
                Daemon::Initially::kStopped);
  const std::string folder = daemon.directory() + "/log";
  Checked(mkdir(folder.c_str(), 0700), "make " + folder);
  Checked(mount("tmpfs", folder.c_str(), "tmpfs", 0, "size=16m,mode=700"), "mount " + folder);
  daemon.Start();
  CommitInEveryWay(daemon);
  AskAsAUsersSandbox(daemon);
  Puppet agent(daemon, "new");
  BeDeniedInEveryWay(agent);
  EXPECT_EQ(daemon.Cli({"learn", "--", "ls", "/var"}).status, 0);
  LastSeq(daemon);

  // More commits than the file's last page has room for, and more denials than the ring has.
  Rig::FillDisk(folder);
  for (int i = 0; i < 20; ++i) daemon.Act(i % 2 == 0 ? "suspend" : "resume", "new");
  EXPECT_EQ(daemon.TryDelegate("cf1_", "new").Code(), "malformed");
  daemon.Stop(SIGKILL);
  Rig::FreeDisk(folder);
  agent.Call(BeDenied, 200);
  daemon.Start();
  Samples samples;
  samples.TakeFrom(daemon);
  EXPECT_THAT(daemon.Cli({"audit", "verify"}).out, HasSubstr("Records 1 to "));
  const std::string log = folder + "/audit.jsonl";
  const std::string oldest = audit::ArchivePath(log, Checked(audit::ListArchives(log)).at(0));
  Checked(unlink(oldest.c_str()), "remove " + oldest);
  samples.TakeFrom(daemon);

  EXPECT_EQ(SchemaErrors(samples.records()), "");
  const Json schema = Json::Parse(Checked(ReadFile(CAPFENCE_AUDIT_SCHEMA)));
  // The OpenAPI tour, which has a fleet at hand, holds the first three against the schema. The
  // cases that cause the others do so for those.
  std::set<std::string> events = {"bind",     "export",         "fleet",         "paused",
                                  "unpaused", "store_restored", "host_log_muted"};
  events.insert(samples.events().begin(), samples.events().end());
  EXPECT_THAT(Json(schema["properties"].at("event").as_object()).Texts("enum"),
              ::testing::UnorderedElementsAreArray(events));
}

}  // namespace

std::string SchemaErrors(const std::vector<Json>& records) {
  const std::string folder = MakeTemporaryDirectory();
  Strings command = {"/usr/bin/python3", "-m", "jsonschema", CAPFENCE_AUDIT_SCHEMA};
  for (const Json& record : records) {
    const std::string file = fmt::format("{}/{}.json", folder, command.size());
    WriteFile(file, record.Dump());
    command.insert(command.end(), {"-i", file});
  }
  const Finished validated = Process(command).Wait();
  return validated.status == 0 ? "" : "It fails: " + validated.err;
}

}  // namespace capfence::test
