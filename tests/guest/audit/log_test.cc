// Readers of the log, across rotation and restart.
#include "audit/log.h"

#include "audit/verify.h"
#include "base/files.h"
#include "base/text.h"
#include "tests/guest/audit/stream.h"

namespace capfence::test {
namespace {

std::string OutputUpTo(const Process& follower, uint64_t seq) {
  follower.AwaitOutput(fmt::format("{{\"seq\":{},", seq));
  Await("the end of the line", [&] { return follower.Output().ends_with('\n'); });
  return follower.Output();
}

void ExpectNoSilentHole(const std::string& lines) {
  const std::vector<Json> records = ParseLines(lines);
  for (size_t i = 1; i < records.size(); ++i) {
    ASSERT_EQ(records[i].Number(records[i]["event"] == "retention_gap" ? "first_seq" : "seq"),
              records[i - 1].Number("seq") + 1);
  }
}

TEST(AuditLog, FollowersCrossRotationsAndACrashAndAreToldWhatRetentionTook) {
  Daemon daemon({"--log-file-bytes=4096", "--log-files=12"});
  daemon.Create("agent");
  Puppet agent(daemon, "agent");
  const Process follower = daemon.StartCli({"audit", "--follow", "--json", "--after", "1"});
  Stream stream(daemon, 1);
  agent.Call(BeDenied, 30);
  const uint64_t before = LastSeq(daemon);
  const std::string streamed = stream.ReadUpTo(before);
  EXPECT_EQ(OutputUpTo(follower, before), streamed);

  daemon.Stop(SIGKILL);
  agent.Call(BeDenied, 30);
  daemon.Start();
  const uint64_t after = LastSeq(daemon);
  EXPECT_EQ(after, before + 31);
  Stream resumed(daemon, before);
  EXPECT_EQ(SeqsOf(OutputUpTo(follower, after)), Range(2, after));
  EXPECT_EQ(streamed + resumed.ReadUpTo(after), follower.Output());

  // Neither takes anything now, while the log gains more than a socket or its files hold.
  follower.Signal(SIGSTOP);
  for (int i = 0; i < 16; ++i) {
    agent.Call(BeDenied, 50);
    daemon.Mint("agent", "net:connect", {"127.0.0.2"});
  }
  const uint64_t last = LastSeq(daemon);
  follower.Signal(SIGCONT);
  ExpectNoSilentHole(resumed.ReadUpTo(last));
  ExpectNoSilentHole(OutputUpTo(follower, last));
  EXPECT_THAT(follower.Output(), HasSubstr(R"("event":"retention_gap")"));
  EXPECT_EQ(Lines(OutputOf({"ls", daemon.directory() + "/log"})).size(), 12);

  const Json chain = Json::Parse(daemon.Cli({"audit", "verify", "--json"}).out).Ok();
  EXPECT_EQ(chain.Number("last"), last);
  EXPECT_EQ(chain.Number("files"), 12);
  const std::string told = daemon.Cli({"audit", "--sandbox", "other"}).out;
  EXPECT_THAT(told, ::testing::EndsWith(fmt::format(" retention_gap fence=0 first_seq=1 count={}\n",
                                                    chain.Number("first") - 1)));
}

TEST(AuditLog, AnAppendOnlyFileKeepsItsTornLineAndItsChain) {
  const std::string path = MakeTemporaryDirectory() + "/audit.jsonl";
  const auto add = [&] {
    AuditLog log = Checked(AuditLog::Open(path));
    log.Add({"mint", 7, BootNow()});
    EXPECT_TRUE(log.Flush());
    return Checked(log.Read({})).records.size();
  };
  add();
  add();
  const std::string whole = Checked(ReadFile(path));
  WriteFile(path, whole.substr(0, whole.size() - 1));
  OutputOf({"chattr", "+a", path});
  EXPECT_EQ(add(), 2);
  const audit::Verification chain = Checked(audit::VerifyLog(path));
  EXPECT_FALSE(chain.flaw);
  EXPECT_EQ(chain.head.seq, 2);
  EXPECT_EQ(chain.torn_lines, 1);
}

using Audit = GuestTest;

TEST_F(Audit, VerifyPrintsTheHeadOrNamesTheFirstBadRecord) {
  const std::string log = capfenced.Get("/v1/status").Text("audit_log");
  const std::string copy = MakeTemporaryDirectory();
  capfenced.Create("agent");
  capfenced.Create("other");
  std::string tail = OutputOf({"tail", "-n3", log});
  WriteFile(copy + "/audit.jsonl", tail);
  const Finished intact = capfenced.Cli({"audit", "verify", copy});
  EXPECT_EQ(intact.status, 0) << intact.out << intact.err;
  // As docs/operate/audit.md has it.
  const std::string sum =
      OutputOf({"sh", "-c", "cd \"$0\"; tail -n 1 audit.jsonl | head -c -76 | sha256sum", copy});
  EXPECT_THAT(intact.out, ::testing::EndsWith(fmt::format("Head: {}\n", sum.substr(0, 64))));

  const uint64_t changed = SeqsOf(tail).at(1);
  tail[tail.find("\"fence\"", tail.find('\n')) + 1] = 'h';
  WriteFile(copy + "/audit.jsonl", tail);
  const Finished broken = capfenced.Cli({"audit", "verify", copy + "/audit.jsonl"});
  EXPECT_EQ(broken.status, 1);
  EXPECT_THAT(broken.out, HasSubstr(fmt::format("audit.jsonl:2: record {} does not", changed)));
  EXPECT_EQ(capfenced.Cli({"audit", "verify", copy + "/none"}).status, 1);
}

TEST_F(Audit, AReaderThatIsAheadOfTheLogOrAsksAmissIsRefused) {
  EXPECT_EQ(capfenced.Get("/v1/audit?follow=true&after=999999999").Code(), "not_found");
  EXPECT_EQ(capfenced.Get("/v1/audit?follow=1").Code(), "bad_request");
  const Finished ahead = capfenced.Cli({"audit", "--follow", "--after", "999999999"});
  EXPECT_EQ(ahead.status, 1);
  EXPECT_THAT(ahead.err, HasSubstr("the log ends at"));
  EXPECT_EQ(capfenced.Cli({"audit", "--format", "cef"}).status, 2);
}

TEST_F(Audit, AHostileFileNameStaysTextInTheFileTheStreamAndEachFormat) {
  Puppet agent = Start("agent");
  const uint64_t before = LastSeq(capfenced);
  const std::string path = BeDeniedAHostileName(agent);
  const auto only_line = [](const std::string& output) {
    const Strings lines = Lines(output);
    EXPECT_EQ(lines.size(), 1) << output;
    EXPECT_EQ(Printable(lines.at(0)), lines.at(0));
    return lines.at(0);
  };
  const auto shown_as = [&](const char* format) {
    return only_line(capfenced
                         .Cli({"audit", "--format", format, "--sandbox", "agent", "--after",
                               std::to_string(before)})
                         .out);
  };
  EXPECT_EQ(Unescape(QuotedAfter(shown_as("text"), " object=\"")), path);
  const std::string record = shown_as("json");
  EXPECT_EQ(Unescape(Json::Parse(record).Text("object")), path);
  const Json event = Json::Parse(shown_as("ocsf"));
  EXPECT_EQ(event["type_uid"], 100102);
  EXPECT_EQ(Unescape(event["file"].at("path").as_string()), path);

  const std::string log = capfenced.Get("/v1/status").Text("audit_log");
  EXPECT_EQ(only_line(OutputOf({"tail", "-n1", log})), record);
  EXPECT_EQ(only_line(Stream(capfenced, before).ReadUpTo(before + 1)), record);
}

}  // namespace
}  // namespace capfence::test
