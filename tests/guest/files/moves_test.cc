// Rename and link, and what deny rules and exceptions hide from them.
#include "tests/guest/files/tree.h"

namespace capfence::test {
namespace {

// All ends are under "in", since the kernel refuses a move between mounts or subvolumes itself.
class Moves : public EachGroundTest {};
CF_ON_EACH_GROUND(Moves);

TEST_P(Moves, AreFreeInsideAGrantedTree) {
  Plant({"in/file", "in/old/file"});
  Puppet agent = StartBare();
  Grant("fs:read", {"in"});
  Grant("fs:write", {"in"});
  for (const char* name : {"in/a", "in/b", "in/b/c"}) agent.Must(file::MakeDirectory, At(name));
  EXPECT_EQ(agent.Try(file::Rename, At("in/file"), At("in/a/file")), kAllowed);
  EXPECT_EQ(agent.Try(file::Link, At("in/a/file"), At("in/b/c/link")), kAllowed);
  EXPECT_EQ(agent.Try(file::Rename, At("in/old"), At("in/b/old")), kAllowed);
  EXPECT_EQ(agent.Try(file::Exchange, At("in/a"), At("in/b/c")), kAllowed);
  EXPECT_EQ(agent.Try(file::Rename, At("in/b/old/file"), At("in/a/link")), kAllowed);
  EXPECT_EQ(agent.Try(file::Fetch, At("in/a/link")), kAllowed);
  EXPECT_EQ(agent.Try(file::Fetch, At("in/b/c/file")), kAllowed);
}

TEST_P(Moves, NeedWriteAtBothEndsAndRevealNothing) {
  Plant({"in/rw/file", "in/rw/spare", "in/ro/file", "in/wo/file", "in/wo/sub/file"});
  Puppet agent = StartBare();
  Grant("fs:read", {"in/rw", "in/ro", "in/wo/peephole/file"});
  Grant("fs:write", {"in/rw", "in/wo"});
  EXPECT_EQ(agent.Try(file::Rename, At("in/rw/spare"), At("in/wo/dropped")), kAllowed);
  EXPECT_EQ(agent.Try(file::Rename, At("in/wo/dropped"), At("in/wo/sub/dropped")), kAllowed);
  const std::string before = Snapshot();

  for (const auto move : {file::Rename, file::Link}) {
    EXPECT_EQ(agent.Try(move, At("in/ro/file"), At("in/rw/new")), NoWrite("in/ro/file"));
    EXPECT_EQ(agent.Try(move, At("in/rw/file"), At("in/ro/new")), NoWrite("in/ro/new"));
    EXPECT_EQ(agent.Try(move, At("in/wo/file"), At("in/rw/new")), NoRead("in/wo/file"));
  }
  for (const auto move : {file::Rename, file::Exchange}) {
    EXPECT_EQ(agent.Try(move, At("in/rw/file"), At("in/ro/file")), NoWrite("in/ro/file"));
    EXPECT_EQ(agent.Try(move, At("in/ro/file"), At("in/rw/file")), NoWrite("in/ro/file"));
    EXPECT_EQ(agent.Try(move, At("in/wo/file"), At("in/rw/file")), NoRead("in/wo/file"));
  }
  EXPECT_EQ(agent.Try(file::Exchange, At("in/rw/file"), At("in/wo/file")), NoRead("in/wo/file"));
  EXPECT_EQ(agent.Try(file::Rename, At("in/wo/sub"), At("in/rw/sub")), NoRead("in/wo/sub"));
  EXPECT_EQ(agent.Try(file::Rename, At("in/wo/sub"), At("in/wo/peephole")), NoRead("in/wo/sub"));
  EXPECT_EQ(Snapshot(), before);
}

// A case runs once with a policy's deny rules, and once with a capability's exceptions.
class Hiding : public EachGroundTest {
 protected:
  template <typename Case>
  void BothWays(const Strings& reading, const Strings& writing, const Case& run) {
    Puppet agent = StartBare();
    const std::string before = Snapshot();
    Grant("fs:read", {"in"}, reading);
    Grant("fs:write", {"in"}, writing);
    run(
        agent, [&](const char* path) { return NoRead(path); },
        [&](const char* path) { return NoWrite(path); });
    EXPECT_EQ(Snapshot(), before);

    Deny(reading, writing);
    const Held read = Grant("fs:read", {"in"});
    const Held write = Grant("fs:write", {"in"});
    run(
        agent, [&](const char* path) { return Denied("out_of_policy", read, At(path)); },
        [&](const char* path) { return Denied("out_of_policy", write, At(path)); });
    EXPECT_EQ(Snapshot(), before);
  }
};
CF_ON_EACH_GROUND(Hiding);

TEST_P(Hiding, APathCannotBeMovedOrReplaced) {
  Plant({"in/a/b/secret", "in/a/b/file", "in/c/d/fixed", "in/free/file"});
  const Strings unreadable = {"in/a/b/secret", "in/missing/key", "in/key"};
  const Strings unwritable = {"in/c/d/fixed", "in/absent/hook"};
  BothWays(unreadable, unwritable, [&](Puppet& agent, auto no_read, auto no_write) {
    EXPECT_EQ(agent.Try(file::Fetch, At("in/a/b/file")), kAllowed);
    EXPECT_EQ(agent.Try(file::Fetch, At("in/c/d/fixed")), kAllowed);
    EXPECT_EQ(agent.Try(file::Fetch, At("in/a/b/secret")), no_read("in/a/b/secret"));
    EXPECT_EQ(agent.Try(file::Remove, At("in/c/d/fixed")), no_write("in/c/d/fixed"));
    // A policy's deny of reading is one of writing too, which is asked first.
    const auto hidden = [&](const char* path) {
      return no_read(path) == NoRead(path) ? no_read(path) : no_write(path);
    };
    for (const char* path : {"in/a/b/secret", "in/a/b", "in/a"}) {
      EXPECT_EQ(agent.Try(file::Rename, At(path), At("in/new")), hidden(path));
      EXPECT_EQ(agent.Try(file::Exchange, At("in/free"), At(path)), hidden(path));
    }
    for (const char* path : {"in/c/d/fixed", "in/c/d", "in/c"}) {
      EXPECT_EQ(agent.Try(file::Rename, At(path), At("in/new")), no_write(path));
      EXPECT_EQ(agent.Try(file::Exchange, At("in/free"), At(path)), no_write(path));
    }
    EXPECT_EQ(agent.Try(file::Link, At("in/a/b/secret"), At("in/new")), hidden("in/a/b/secret"));
    EXPECT_EQ(agent.Try(file::Link, At("in/c/d/fixed"), At("in/new")), no_write("in/c/d/fixed"));
    EXPECT_EQ(agent.Try(file::Rename, At("in/free"), At("in/absent")), no_write("in/absent"));
    // With such a symlink, a protected path would lead to a file that is not protected.
    for (const char* path : {"in/missing", "in/key"}) {
      EXPECT_EQ(agent.Try(file::Symlink, At("in/free"), At(path)), hidden(path));
    }
    EXPECT_EQ(agent.Try(file::Symlink, At("in/free"), At("in/absent")), no_write("in/absent"));
  });
}

TEST_P(Hiding, ANameIsHiddenAtAnyDepth) {
  Plant({"in/.env", "in/a/b/.env", "in/a/.envy", "in/a/_env", "in/c/.env/file"});
  BothWays({"**/.env"}, {"**/.env"}, [&](Puppet& agent, auto no_read, auto no_write) {
    EXPECT_EQ(agent.Try(file::Fetch, At("in/a/.envy")), kAllowed);
    EXPECT_EQ(agent.Try(file::Fetch, At("in/a/_env")), kAllowed);
    for (const char* path : {"in/.env", "in/a/b/.env", "in/c/.env/file"}) {
      EXPECT_EQ(agent.Try(file::Fetch, At(path)), no_read(path));
      EXPECT_EQ(agent.Try(file::Truncate, At(path)), no_write(path));
      EXPECT_EQ(agent.Try(file::Link, At(path), At("in/new")), no_write(path));
      EXPECT_EQ(agent.Try(file::Rename, At(path), At("in/new")), no_write(path));
      EXPECT_EQ(agent.Try(file::Rename, At("in/a/_env"), At(path)), no_write(path));
    }
    EXPECT_EQ(agent.Try(file::Create, At("in/a/.env")), no_write("in/a/.env"));
    EXPECT_EQ(agent.Try(file::Rename, At("in/a"), At("in/moved")), kAllowed);
    EXPECT_EQ(agent.Try(file::Fetch, At("in/moved/b/.env")), no_read("in/moved/b/.env"));
    EXPECT_EQ(agent.Try(file::Rename, At("in/moved"), At("in/a")), kAllowed);
  });
}

class Exceptions : public EachGroundTest {};
CF_ON_EACH_GROUND(Exceptions);

TEST_P(Exceptions, AnUnreadableNameCannotBeChanged) {
  Plant({"in/.env", "in/file", "in/sub/"});
  Puppet agent = StartBare();
  Grant("fs:read", {"in"}, {"**/.env"});
  Grant("fs:write", {"in"});
  EXPECT_EQ(agent.Try(file::Link, At("in/file"), At("in/link")), kAllowed);
  const std::string before = Snapshot();
  EXPECT_EQ(agent.Try(file::Link, At("in/.env"), At("in/new")), NoRead("in/.env"));
  EXPECT_EQ(agent.Try(file::Rename, At("in/.env"), At("in/new")), NoRead("in/.env"));
  EXPECT_EQ(agent.Try(file::Exchange, At("in/file"), At("in/.env")), NoRead("in/.env"));
  EXPECT_EQ(agent.Try(file::Symlink, At("in/file"), At("in/sub/.env")), NoRead("in/sub/.env"));
  EXPECT_EQ(Snapshot(), before);
}

TEST_P(Moves, ADirectoryStaysUnderItsExceptedNames) {
  Plant({"in/guarded/sub/.env", "in/guarded/file", "in/same/", "in/other/", "in/open/"});
  for (const std::string cls : {"fs:read", "fs:write"}) {
    SCOPED_TRACE(cls);
    Puppet agent = StartBare();
    Grant(cls == "fs:read" ? "fs:write" : "fs:read", {"in"});
    Grant(cls, {"in/guarded"}, {"**/.env"});
    Grant(cls, {"in/same"}, {"**/.env"});
    Grant(cls, {"in/other"}, {"**/.key"});
    Grant(cls, {"in/open"});
    EXPECT_EQ(agent.Try(file::Rename, At("in/guarded/file"), At("in/open/file")), kAllowed);
    EXPECT_EQ(agent.Try(file::Rename, At("in/open/file"), At("in/guarded/file")), kAllowed);
    EXPECT_EQ(agent.Try(file::Rename, At("in/guarded/sub"), At("in/same/sub")), kAllowed);
    EXPECT_EQ(agent.Try(file::Rename, At("in/same/sub"), At("in/guarded/sub")), kAllowed);
    const std::string before = Snapshot();
    for (const char* to : {"in/open/sub", "in/other/sub"}) {
      EXPECT_EQ(agent.Try(file::Rename, At("in/guarded/sub"), At(to)),
                NoCapability(cls, At("in/guarded/sub")));
    }
    EXPECT_EQ(agent.Try(file::Exchange, At("in/open"), At("in/guarded/sub")),
              NoCapability(cls, At("in/guarded/sub")));
    EXPECT_EQ(Snapshot(), before);
    capfenced.DestroyAll();
  }
}

// The destination is under the same exception, but a second capability reaches beneath it.
TEST_P(Exceptions, ADirectoryCannotCarryANameToAnInnerGrant) {
  Plant({"in/sub/inner/.env"});
  Puppet agent = StartBare();
  Grant("fs:write", {"in"});
  Grant("fs:read", {"in"}, {"**/.env"});
  Grant("fs:read", {"in/target/inner"});
  EXPECT_EQ(agent.Try(file::Rename, At("in/sub"), At("in/moved")), kAllowed);
  EXPECT_EQ(agent.Try(file::Rename, At("in/moved"), At("in/target")), NoRead("in/moved"));
}

// Each of two capabilities covers what the other excepts, but only at the destination.
TEST_P(Exceptions, TwoCapabilitiesDoNotAddUpToAWayOut) {
  Plant({"in/sub/.env", "in/both/"});
  Puppet agent = StartBare();
  Grant("fs:write", {"in"});
  Grant("fs:read", {"in"}, {"**/.env"});
  Grant("fs:read", {"in/both"}, {"**/.key"});
  EXPECT_EQ(agent.Try(file::Rename, At("in/sub"), At("in/moved")), kAllowed);
  EXPECT_EQ(agent.Try(file::Rename, At("in/moved"), At("in/both/sub")), NoRead("in/moved"));
}

TEST_P(Exceptions, ASocketCannotBeMovedIntoReach) {
  Plant({"in/open/", "in/closed/sub/"});
  Checked(mknod(At("in/closed/sub/socket").c_str(), S_IFSOCK | 0600, 0), "make a socket");
  Puppet agent = StartBare();
  Grant("fs:write", {"in"});
  Grant("unix:connect", {"in/open"});
  EXPECT_EQ(agent.Try(file::Link, At("in/closed/sub/socket"), At("in/closed/socket")), kAllowed);
  for (const std::string& path : {At("in/closed/socket"), At("in/closed/sub")}) {
    EXPECT_EQ(agent.Try(file::Rename, path, At("in/open/new")), NoCapability("unix:connect", path));
  }
}

// On one file system: the overlayfs of 6.1 has no O_TMPFILE, and no link crosses a mount.
class Linking : public TreeTest {};

TEST_F(Linking, ADescriptorIsNoWayToLinkAFile) {
  Plant({"in/file", "in/.env", "out/file"});
  Puppet agent = StartBare();
  Grant("fs:read", {"in", "out"}, {"**/.env"});
  Grant("fs:write", {"in"});
  const auto link_open_file = [](const std::string& from, int flags, const std::string& to) {
    const std::string handle = fmt::format("/proc/self/fd/{}", file::Open(from, flags));
    return linkat(AT_FDCWD, handle.c_str(), AT_FDCWD, to.c_str(), AT_SYMLINK_FOLLOW);
  };
  EXPECT_EQ(agent.Try(link_open_file, At("in"), O_TMPFILE | O_RDWR, At("in/made")), kAllowed);
  EXPECT_EQ(agent.Try(link_open_file, At("out/file"), O_RDONLY, At("in/new")), NoWrite("out/file"));
  EXPECT_EQ(agent.Try(link_open_file, At("in/.env"), O_PATH, At("in/new")), NoRead("in/.env"));
  EXPECT_THAT(agent.Try(file::Touch, At("out"), O_TMPFILE | O_RDWR),
              ::testing::StartsWith("EPERM [EPERM no_capability fs:write " + At("out/#")));
}

}  // namespace
}  // namespace capfence::test
