// A coding agent is denied, learns why, asks, and goes on once its user approves. Its model is
// mock_api.py.
#include <sys/mount.h>

#include <boost/json/serialize.hpp>

#include "tests/guest/coding_agents/site.h"
#include "tests/guest/files/tree.h"

namespace capfence::test {
namespace {

const std::string kMadeUpKey = "sk-made-up-" + std::string(90, 'Q') + "7TkV2nL";

class CodingAgent : public UserTest {
 protected:
  void SetUp() override {
    UserTest::SetUp();
    site_ =
        Impersonate({"api.anthropic.com", "api.openai.com", "generativelanguage.googleapis.com"});
    api_.emplace(Strings{"/usr/bin/python3", kScripts + "/mock_api.py", site_, kPublicAddress,
                         "443", kMadeUpKey});
    ASSERT_EQ(alice.Transcript(
                  R"sh(mkdir docs .npm-global; echo 'the answer' >docs/page; git init -q project
      echo "cat $PWD/docs/page >result; env >variables; git status --short; git config user.name" >project/finish
      printf '[user]\nname = Alice\nemail = a@example.test\n' >.gitconfig)sh"),
              "");
    api_->AwaitOutput("serving");
  }

  std::string InProject(std::string_view variable, std::string_view command) const {
    return fmt::format("cd project; export PATH=~/.npm-global/bin:$PATH {}={}\n{} </dev/null",
                       variable, kMadeUpKey, command);
  }

  // `server` is the agent's name for our MCP server.
  void FinishesATask(std::string_view profile, std::string_view variable, std::string_view command,
                     std::string_view server = "capfence") {
    const Fields ask = {{"class", "fs:read"},
                        {"scopes", List({"/home/alice/docs"})},
                        {"reason", "it has the answer"},
                        {"wait", "5m"}};
    const boost::json::array steps = {
        Fields{{"shell", "cat /home/alice/docs/page"}},
        Fields{{"server", server}, {"tool", "ask"}, {"arguments", ask}},
        Fields{{"shell", "bash finish"}}, Fields{{"say", "all done"}}};
    WriteFile(site_ + "/steps.json", boost::json::serialize(steps));
    Process agent(alice.Command(
        InProject(variable, fmt::format("capfence run --profile {} -- {}", profile, command))));
    while (!HasEnded(agent.pid()) && capfenced.Get("/v1/requests").Objects("requests").empty())
      AwaitBootTime(BootNow() + kSecond);
    for (const Json& request : capfenced.Get("/v1/requests").Objects("requests")) {
      EXPECT_EQ(request.Text("reason"), "it has the answer");
      EXPECT_EQ(alice.Run(fmt::format("capfence request approve {}", request.Number("id"))).err,
                "");
    }
    const Finished finished = AwaitSlow(agent);
    SCOPED_TRACE(finished.out + finished.err);
    ASSERT_THAT(finished.out, HasSubstr("all done"));

    std::map<uint64_t, std::string> told;
    for (const std::string& line : Lines(ContentOf(site_ + "/log.jsonl"))) {
      const Json entry = Json::Parse(line);
      EXPECT_FALSE(entry.Has("wrong_key")) << line;
      if (entry.Has("after")) told[entry.Number("after")] += entry.Text("text");
    }
    EXPECT_THAT(told[1], HasSubstr("Operation not permitted"));
    EXPECT_THAT(told[1], HasSubstr("To ask for it: capfence ask fs:read /home/alice/docs/page"));
    EXPECT_THAT(told[2], HasSubstr("is approved"));
    EXPECT_THAT(told[3], HasSubstr("?? result"));
    EXPECT_THAT(told[3], HasSubstr("Alice"));
    EXPECT_EQ(alice.Transcript("cat project/result"), "the answer\n");
    EXPECT_EQ(alice.Transcript("grep -rl " + kMadeUpKey + " project .local"), "");
  }

 private:
  std::string site_;
  std::optional<Process> api_;
};

class SmallAgent : public CodingAgent {};

TEST_F(SmallAgent, IsDeniedAsksAndGoesOnWithoutEverHavingItsKey) {
  OutputOf(
      {"install", "-D", kScripts + "/small_agent.py", alice.home() + "/.npm-global/bin/claude"});
  FinishesATask("claude-code", "ANTHROPIC_API_KEY", "claude");
  EXPECT_THAT(alice.Transcript("grep ^ANTHROPIC_API_KEY project/variables"), HasSubstr("capfence"));
}

class NpmAgents : public CodingAgent {
 protected:
  void SetUp() override {
    CodingAgent::SetUp();
    const char* installed = getenv("CAPFENCE_AGENTS");
    ASSERT_NE(installed, nullptr) << "run this through tests/guest/coding_agents/run";
    Mount(installed, prefix, nullptr, MS_BIND);
  }
  void TearDown() override {
    CodingAgent::TearDown();
    umount2(prefix.c_str(), MNT_DETACH);
  }

  const std::string prefix = alice.home() + "/.npm-global";
};

TEST_F(NpmAgents, ClaudeCode) {
  FinishesATask("claude-code", "ANTHROPIC_API_KEY",
                "claude -p go --allowedTools Bash,mcp__plugin_capfence_capfence",
                "plugin_capfence_capfence");
  EXPECT_EQ(alice.Transcript(
                "cd project; capfence run --profile claude-code -- sh -c 'ls ~/.claude/projects'"),
            "-home-alice-project\n");
}

// With its own sandbox, inside ours.
TEST_F(NpmAgents, Codex) {
  FinishesATask("codex", "OPENAI_API_KEY", "codex exec --sandbox workspace-write go");
  EXPECT_THAT(alice.Transcript("cat project/variables"), HasSubstr("CODEX_SANDBOX"));
  // With it, the interactive Codex would not start.
  EXPECT_THAT(alice.Transcript(InProject("OPENAI_API_KEY",
                                         "capfence run --profile codex -- codex features list")),
              ::testing::ContainsRegex("daemon_auto_start[ a-z]*false"));
}

TEST_F(NpmAgents, GeminiCli) {
  FinishesATask("gemini", "GEMINI_API_KEY", "gemini --skip-trust --yolo -p go");
}

TEST_F(NpmAgents, TheClientOfTheMcpSdkUsesEachTool) {
  OutputOf({"install", kScripts + "/mcp_client.js", alice.home() + "/project"});
  Process client(alice.Command(
      R"(cd project; echo text >page; sdk=~/.npm-global/lib/node_modules/@modelcontextprotocol/sdk
    capfence run --rw . --ro $sdk --scratch -- node mcp_client.js $sdk 2>&1)"));
  EXPECT_EQ(AwaitSlow(client).out, "passed\n");
}

}  // namespace
}  // namespace capfence::test
