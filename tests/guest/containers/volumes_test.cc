// A volume is judged by its path on the host.
#include <gmock/gmock-more-matchers.h>

#include "base/files.h"
#include "tests/guest/containers/bundle.h"

namespace capfence::test {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

class Volumes : public ContainerTest<> {
 protected:
  Bundle box;
};

TEST_F(Volumes, ADenyHoldsUnderEveryMountOfTheFile) {
  DenyPrivate();
  const std::string link = MakeTemporaryDirectory() + "/link";
  OutputOf({"ln", "-s", volume + "/private", link});
  box.Mount(volume, "/work").Mount(volume + "/private", "/folder").Mount(link, "/linked");
  box.Mount(volume + "/private/key", "/etc/hosts").Mount("/", "/host", "ro");
  const std::string paths =
      "/work/private/key /folder/key /linked/key /etc/hosts /host" + volume + "/private/key";
  EXPECT_EQ(box.Run("cat /work/file /host" + volume + "/file " + paths + " 2>&-"), "text\ntext\n");
  EXPECT_EQ(Denials(), Strings(5, "EACCES out_of_policy fs:read " + volume + "/private/key"));
}

// podman asks for that with each tmpfs.
TEST_F(Volumes, TheRuntimeCopiesNoneIntoATmpfs) {
  DenyPrivate();
  OutputOf({"ln", "-s", "/work/private", box.folder() + "/root/linked"});
  box.Mount(volume, "/work").Mount(volume, "/again");
  for (const char* destination : {"/etc", "/again/private", "/linked"}) {
    box.spec()["mounts"].as_array().push_back({{"destination", destination},
                                               {"type", "tmpfs"},
                                               {"source", "tmpfs"},
                                               {"options", List({"tmpcopyup"})}});
  }
  EXPECT_EQ(box.Run("ls /etc/* /again/private/* /linked/* 2>&-"), "/etc/passwd\n");
}

TEST_F(Volumes, AFileOfTheImageAtADeniedPathIsItsOwn) {
  DenyPrivate();
  EXPECT_EQ(
      box.Run(fmt::format("mkdir -p {0}; echo own >{0}/key; cat {0}/key", volume + "/private")),
      "own\n");
  EXPECT_THAT(Denials(), IsEmpty());
}

TEST_F(Volumes, TheyAreGrantedAsTheyAreMounted) {
  const std::string other = MakeTemporaryDirectory();
  box.Mount(volume, "/read", "ro").Mount(other, "/write").Start();
  EXPECT_EQ(box.Exec("cp /read/file /write/copy"), "");
  EXPECT_EQ(Checked(ReadFile(other + "/copy")), "text\n");
  const auto verdict = [&](const std::string& path) {
    return capfenced.Cli({"check", "box", "fs:write", path}).status;
  };
  EXPECT_EQ(verdict(other + "/copy"), 0);
  EXPECT_NE(verdict(volume + "/file"), 0);
}

TEST_F(Volumes, ASandboxThatExistsGetsNoneUntilItIsGrantedOne) {
  capfenced.Apply("[containers]\nsandboxes = ['agent']");
  capfenced.Create("agent");
  box.Annotate("sandbox", "agent").Mount(volume, "/work").Start();
  EXPECT_THAT(box.Exec("cat /work/file"), HasSubstr("not permitted"));
  EXPECT_THAT(Denials(), ElementsAre("EPERM no_capability fs:read " + volume + "/file"));
  capfenced.Mint("agent", "fs:read", {volume});
  EXPECT_EQ(box.Exec("cat /work/file"), "text\n");
  box.Runtime({"delete", "--force", "box"});
  EXPECT_EQ(box.Run("cat /work/file"), "text\n");
  EXPECT_THAT(SandboxNames(capfenced), ElementsAre("agent"));
}

TEST_F(Volumes, AChildGetsThePartThatItIsGivenAndTheImagesPrograms) {
  box.Mount(volume, "/work");
  EXPECT_EQ(box.Run(R"(echo own >/home/note; echo own >/tmp/note
    capfence run --ro /work/private -- sh -c '
      cat /work/private/key /work/file /home/note 2>&-
      cat /tmp/note 2>&-; touch /work/private/new /bin/new 2>&-')"),
            "key\n");
  const std::string root = box.folder() + "/root";
  EXPECT_THAT(Denials(), ElementsAre("EPERM no_capability fs:read " + volume + "/file",
                                     "EPERM no_capability fs:read " + root + "/home/note",
                                     ::testing::StartsWith("EPERM no_capability fs:read"),
                                     "EPERM no_capability fs:write " + volume + "/private/new",
                                     "EPERM no_capability fs:write " + root + "/bin/new"));
}

TEST_F(Volumes, ARevokeReachesTheChildsOpenFile) {
  box.Mount(volume, "/work").Start();
  Process child = box.BeginExec(R"(capfence run --ro /work -- sh -c '
    exec </work/file; echo open; while cat /work/file >/dev/null 2>&1; do :; done; cat')");
  child.AwaitOutput("open");
  for (const Json& held : capfenced.Show("box").Objects("capabilities")) {
    if (held.Text("class") == "fs:read" && held.Texts("scopes") == Strings{volume})
      capfenced.Revoke(Held(held));
  }
  const Finished finished = child.Wait();
  EXPECT_EQ(finished.out + finished.err, "open\ncat: read error: Permission denied\n");
}

TEST_F(Volumes, AProcessThatHasMappedOneIsPausedAndCanStillBeRemoved) {
  box.Mount(volume, "/work").Mount("/usr", "/usr", "ro").Start();
  Process writer = box.BeginExec(R"sh(python3 -ISuc "import mmap, time
file = open('/work/file', 'r+b'); page = mmap.mmap(file.fileno(), 0); print('mapped'); time.sleep(1000)
")sh");
  writer.AwaitOutput("mapped");
  EXPECT_EQ(capfenced.Act("suspend", "box").Objects("paused").size(), 1);
  EXPECT_EQ(box.Runtime({"delete", "--force", "box"}).status, 0);
  EXPECT_NE(writer.Wait().status, 0);
  Await("the sandbox to end", [&] { return SandboxNames(capfenced).empty(); });
}

}  // namespace
}  // namespace capfence::test
