// capfence-runtime around each of crun and runc.
#include <gmock/gmock-more-matchers.h>

#include <boost/json/serialize.hpp>
#include <filesystem>

#include "tests/guest/containers/bundle.h"

namespace capfence::test {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

class Runtimes : public ContainerTest<>, public ::testing::WithParamInterface<const char*> {
 protected:
  void SetUp() override {
    ContainerTest::SetUp();
    ConfigureRuntime(capfenced, GetParam());
    DenyPrivate();
    box.Mount(volume, "/work");
  }
  void AwaitNoSandbox() {
    Await("the sandbox to end", [&] { return SandboxNames(capfenced).empty(); });
  }

  const std::string refused = "cat: can't open '/work/private/key': Permission denied\n";
  const std::string denial = "EACCES out_of_policy fs:read " + volume + "/private/key";
  Bundle box;
};

TEST_P(Runtimes, TheFirstProgramAndAHookInsideAreEnforced) {
  const Fields hook = {
      {"path", "/bin/sh"},
      {"args", List({"sh", "-c", "cat /work/file /work/private/key >/seen; true"})}};
  box.spec()["hooks"] = Fields{{"startContainer", boost::json::array(1, hook)}};
  const Finished finished = box.Runtime(box.Prepare({"cat", "/seen", "/work/private/key"}));
  EXPECT_EQ(finished.out + finished.err, "text\n" + refused);
  EXPECT_EQ(finished.status, 1);
  EXPECT_THAT(Denials(), ElementsAre(denial, denial));
  AwaitNoSandbox();
  EXPECT_TRUE(std::filesystem::is_empty("/run/capfence-runtime"));
}

TEST_P(Runtimes, SoIsAnExecAndTheSandboxEndsWithTheContainer) {
  box.Start();
  const std::vector<Json> started = capfenced.TakeRecords("container");
  EXPECT_EQ(started.at(0).Text("container"), "box");
  EXPECT_EQ(box.Exec("cat /work/file /work/private/key"), "text\n" + refused);

  Fields process = box.spec()["process"].as_object();
  process["args"] = List({"sh", "-c", "grep CapBnd /proc/self/status; cat /work/private/key"});
  WriteFile(box.folder() + "/process.json", boost::json::serialize(process));
  const Finished by_file =
      box.Runtime({"exec", "--process", box.folder() + "/process.json", "box"});
  EXPECT_EQ(by_file.out + by_file.err, "CapBnd:\t00000000000025fb\n" + refused);
  EXPECT_THAT(Denials(), ElementsAre(denial, denial));

  const std::vector<TaggedTask> tasks = capfenced.Tasks();
  ASSERT_EQ(tasks.size(), 1);
  EXPECT_TRUE(tasks[0].enforced);
  EXPECT_EQ(tasks[0].pid, started[0].Number("pid"));
  EXPECT_EQ(box.Runtime({"kill", "box", "KILL"}).status, 0);
  AwaitNoSandbox();
}

TEST_P(Runtimes, AnExecWithAPrivilegeOfTheHostsDoesNotStart) {
  box.Start();
  const Finished finished =
      box.Runtime({"exec", "--cap", "CAP_SYS_ADMIN", "box", "cat", "/work/file"});
  EXPECT_NE(finished.status, 0);
  EXPECT_EQ(finished.out, "");
  EXPECT_THAT(Denials(), ::testing::Contains(::testing::StartsWith("EPERM isolation fs:exec")));
}

TEST_P(Runtimes, ItsRootItsMemoryItsLoopbackAndItsPortsNeedNoCapability) {
  box.Start();
  for (const Json& held : capfenced.Show("box").Objects("capabilities"))
    capfenced.Revoke(Held(held));
  EXPECT_EQ(box.Exec(R"(set -e
    mkdir /own; echo page >/tmp/page; cp /tmp/page /own; mv /own/page /own/index.html
    cp /bin/busybox /tmp/httpd; /tmp/httpd -p 80 -h /own >/dev/null 2>&1
    wget -qO- http://127.0.0.1/)"),
            "page\n");
  EXPECT_THAT(Denials(), IsEmpty());
  EXPECT_THAT(box.Exec("cat /work/file"), HasSubstr("Permission denied"));
  EXPECT_THAT(Denials(), ElementsAre("EACCES revoked fs:read " + volume + "/file"));
}

TEST_P(Runtimes, ItMayWaitBetweenCreateAndStartAndIsHeldToARevokeMeanwhile) {
  Strings words = box.Prepare({"sh", "-c", "cat /work/file >/seen 2>&1; exec sleep 1000"});
  words[0] = "create";
  ASSERT_EQ(box.Runtime(words).status, 0);
  for (const Json& held : capfenced.Show("box").Objects("capabilities"))
    capfenced.Revoke(Held(held));
  DenyPrivate("# Another epoch.");
  ASSERT_EQ(box.Runtime({"start", "box"}).status, 0);
  EXPECT_THAT(box.Exec("until grep cat: /seen; do :; done 2>&-"), HasSubstr("Permission denied"));
}

INSTANTIATE_TEST_SUITE_P(Around, Runtimes, ::testing::Values("crun", "runc"),
                         [](const auto& one) { return std::string(one.param); });

}  // namespace
}  // namespace capfence::test
