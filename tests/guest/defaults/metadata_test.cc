// Timestamps and the set-id bits.
#include "tests/guest/files/tree.h"

namespace capfence::test {
namespace {

using Metadata = EachGroundTest;
CF_ON_EACH_GROUND(Metadata);

long Backdate(const std::string& path) {
  const std::array<timespec, 2> times = {{{1, 0}, {1, 0}}};
  return utimensat(AT_FDCWD, path.c_str(), times.data(), 0);
}
long TouchTimes(const std::string& path) { return utimensat(AT_FDCWD, path.c_str(), nullptr, 0); }
long ChangeMode(const std::string& path, int mode) { return chmod(path.c_str(), mode); }

struct stat StatusOf(const std::string& path) {
  struct stat status{};
  Checked(stat(path.c_str(), &status), "look at " + path);
  return status;
}

TEST_P(Metadata, TimestampsNeedWrite) {
  Plant({"in/file", "out/file"});
  Puppet agent = StartBare();
  const Held writing = Grant("fs:write", {"in"});
  EXPECT_EQ(agent.Try(Backdate, At("in/file")), kAllowed);
  EXPECT_EQ(StatusOf(At("in/file")).st_mtime, 1);
  EXPECT_EQ(agent.Try(Backdate, At("out/file")), NoWrite("out/file"));
  EXPECT_EQ(agent.Try(TouchTimes, At("out")), NoWrite("out"));
  EXPECT_NE(StatusOf(At("out/file")).st_mtime, 1);
  const std::string log = capfenced.directory() + "/log/audit.jsonl";
  EXPECT_EQ(agent.Try(Backdate, log), OffLimits("fs:write", log));
  capfenced.Revoke(writing);
  EXPECT_EQ(agent.Try(TouchTimes, At("in/file")), Denied("revoked", writing, At("in/file")));
}

using SetId = TreeTest;

TEST_F(SetId, NoFileGetsEitherBitAndNoneThatHasOneIsRewritten) {
  Plant({"file", "folder/", "program"});
  Checked(chmod(At("program").c_str(), 04755), "make a set-uid program");
  Puppet agent = StartBare();
  Grant("fs:read", {""});
  Grant("fs:write", {""});
  EXPECT_EQ(agent.Try(ChangeMode, At("file"), 0755), kAllowed);
  EXPECT_EQ(agent.Try(ChangeMode, At("folder"), 02755), kAllowed);
  for (const int mode : {04755, 02755}) {
    EXPECT_EQ(agent.Try(ChangeMode, At("file"), mode), OffLimits("fs:write", At("file")));
    const auto create = [](const std::string& path, int bits) {
      return open(path.c_str(), O_CREAT | O_WRONLY, bits);
    };
    EXPECT_EQ(agent.Try(create, At("new"), mode), OffLimits("fs:write", At("new")));
  }
  EXPECT_EQ(StatusOf(At("file")).st_mode & 07777, 0755);
  EXPECT_EQ(agent.Try(file::Touch, At("program"), O_WRONLY), OffLimits("fs:write", At("program")));
  EXPECT_EQ(agent.Try(file::Link, At("file"), At("copy")), kAllowed);
  EXPECT_EQ(agent.Try(file::Link, At("program"), At("new")), OffLimits("fs:write", At("program")));

  const auto link_unnamed = [](const std::string& folder) -> long {
    const Fd file(open(folder.c_str(), O_TMPFILE | O_WRONLY, 04755));
    return linkat(AT_FDCWD, fmt::format("/proc/self/fd/{}", file.get()).c_str(), AT_FDCWD,
                  (folder + "/new").c_str(), AT_SYMLINK_FOLLOW);
  };
  EXPECT_LT(agent.Call(link_unnamed, At("folder")), 0);
  EXPECT_NE(access(At("folder/new").c_str(), F_OK), 0);
}

}  // namespace
}  // namespace capfence::test
