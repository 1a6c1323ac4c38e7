// What a grant of a path covers: each operation, and each way to spell or reach a place.
#include <sys/inotify.h>
#include <sys/mount.h>
#include <sys/un.h>
#include <sys/xattr.h>

#include <array>
#include <climits>

#include "base/text.h"
#include "tests/guest/files/tree.h"

namespace capfence::test {
namespace {

using Path = const std::string&;

template <int kFlags>
long OpenWith(Path path) {
  return file::Touch(path, kFlags);
}

long Watch(Path path) {
  const Fd events(inotify_init1(0));
  return inotify_add_watch(events.get(), path.c_str(), IN_ALL_EVENTS);
}

long BindAt(Path path) {
  const Fd server(socket(AF_UNIX, SOCK_STREAM, 0));
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof(address.sun_path) - 1);
  return bind(server.get(), reinterpret_cast<sockaddr*>(&address), sizeof(address));
}

struct Operation {
  const char* name;
  const char* object;
  long (*call)(Path path);
};

constexpr auto kReads = std::to_array<Operation>({{"read", "file", file::Fetch},
                                                  {"list", "empty", OpenWith<O_DIRECTORY>},
                                                  {"watch", "empty", Watch}});

// In an order in which all can succeed.
constexpr auto kWrites = std::to_array<Operation>({
    {"open to write", "file", OpenWith<O_WRONLY>},
    {"open to append", "file", OpenWith<O_WRONLY | O_APPEND>},
    {"open for both", "file", OpenWith<O_RDWR>},
    {"open for ioctls", "file", OpenWith<O_ACCMODE>},
    {"O_RDONLY|O_TRUNC", "second", OpenWith<O_RDONLY | O_TRUNC>},
    {"truncate", "third", file::Truncate},
    {"create", "new", file::Create},
    {"O_RDONLY|O_CREAT", "lock", OpenWith<O_RDONLY | O_CREAT>},
    {"mkdir", "directory", file::MakeDirectory},
    {"mkfifo", "fifo", [](Path path) -> long { return mkfifo(path.c_str(), 0600); }},
    {"mknod", "node", [](Path path) -> long { return mknod(path.c_str(), S_IFREG | 0600, 0); }},
    {"bind", "socket", BindAt},
    {"symlink", "link", [](Path path) { return file::Symlink("file", path); }},
    {"chmod", "fourth", [](Path path) -> long { return chmod(path.c_str(), 0600); }},
    {"chown", "fifth", [](Path path) -> long { return chown(path.c_str(), 1, 1); }},
    {"link", "file", [](Path path) { return file::Link(path, path + "-linked"); }},
    {"rename", "second", [](Path path) { return file::Rename(path, path + "-renamed"); }},
    {"unlink", "file", file::Remove},
    {"rmdir", "empty", [](Path path) -> long { return rmdir(path.c_str()); }},
});

class Paths : public EachGroundTest {
 protected:
  void PlantTwins() {
    Strings entries;
    for (const char* side : {"in", "out"}) {
      for (const char* name : {"file", "second", "third", "fourth", "fifth", "empty/"}) {
        entries.push_back(fmt::format("{}/{}", side, name));
      }
    }
    Plant(entries);
  }

  // An empty `cls` expects success.
  void Expect(Puppet& agent, std::span<const Operation> operations, std::string_view side,
              std::string_view cls) {
    for (const Operation& operation : operations) {
      const std::string path = At(fmt::format("{}/{}", side, operation.object));
      EXPECT_EQ(agent.Try(operation.call, path), cls.empty() ? kAllowed : NoCapability(cls, path))
          << operation.name;
    }
  }
};
CF_ON_EACH_GROUND(Paths);

TEST_P(Paths, EachOperationNeedsItsClass) {
  PlantTwins();
  Puppet agent = StartBare();
  Grant("fs:read", {"in"});
  Grant("fs:write", {"in"});
  Expect(agent, kReads, "in", "");
  Expect(agent, kReads, "out", "fs:read");
  EXPECT_EQ(agent.Try(file::Touch, At("in"), O_DIRECTORY), kAllowed);
  EXPECT_EQ(agent.Try(file::Touch, At("out"), O_DIRECTORY), NoRead("out"));
  EXPECT_EQ(agent.Try(file::Touch, root(), O_DIRECTORY), NoCapability("fs:read", root()));
  Expect(agent, kWrites, "in", "");
  EXPECT_EQ(ContentOf(At("in/third")), "");
  EXPECT_EQ(agent.Try(file::Fetch, At("in/file-linked")), kAllowed);

  Grant("fs:read", {"out"});
  const std::string before = Snapshot();
  Expect(agent, kWrites, "out", "fs:write");
  EXPECT_EQ(Snapshot(), before);
}

TEST_P(Paths, AProgramNeedsExecAndRead) {
  Plant({"in/program", "out/program", "out/unreadable-program"});
  WriteFile(At("in/script"), fmt::format("#!{}\n", At("out/program")));
  Checked(chmod(At("in/script").c_str(), 0755), "change a mode");
  Puppet agent = StartWithBase();
  Grant("fs:read", {"in", "out/program"});
  Grant("fs:exec", {"in", "out/unreadable-program"});
  const Verdict not_executable = NoCapability("fs:exec", At("out/program"));
  EXPECT_EQ(agent.Try(file::Run, At("in/program")), kAllowed);
  EXPECT_EQ(agent.Try(file::Run, At("out/program")), not_executable);
  EXPECT_EQ(agent.Try(file::Run, At("in/script")), not_executable);
  EXPECT_EQ(agent.Try(file::Run, At("out/unreadable-program")), NoRead("out/unreadable-program"));
  Grant("fs:exec", {"out/program"});
  EXPECT_EQ(agent.Try(file::Run, At("in/script")), kAllowed);
}

TEST_P(Paths, AGrantNamesAPlace) {
  Plant({"in/target", "in/next"});
  Checked(file::Symlink("../in/target", At("out/resolv.conf")), "make a symlink");
  Puppet agent = StartBare();
  Grant("fs:read", {"out/resolv.conf", "in/later", "in/tree/later"});
  Grant("fs:write", {"in/later"});

  EXPECT_EQ(agent.Try(file::Create, At("in/later")), kAllowed);
  EXPECT_EQ(agent.Try(file::Fetch, At("in/later")), kAllowed);
  EXPECT_EQ(agent.Try(file::Create, At("in/later2")), NoWrite("in/later2"));
  Checked(file::MakeDirectory(At("in/tree")), "make a directory");
  WriteFile(At("in/tree/later"), kData);
  EXPECT_EQ(agent.Try(file::Fetch, At("in/tree/later")), kAllowed);

  EXPECT_EQ(agent.Try(file::Fetch, At("out/resolv.conf")), kAllowed);
  EXPECT_EQ(agent.Try(file::Fetch, At("in/next")), NoRead("in/next"));
  Checked(file::Link(At("in/target"), At("in/former")), "link");
  Checked(file::Rename(At("in/next"), At("in/target")), "rename");
  EXPECT_EQ(agent.Try(file::Fetch, At("out/resolv.conf")), kAllowed);
  EXPECT_EQ(agent.Try(file::Fetch, At("in/former")), NoRead("in/former"));
}

TEST_P(Paths, NoDetourLeadsOut) {
  Plant({"in/sub/file", "out/secret"});
  Puppet agent = StartBare();
  Grant("fs:read", {"in"});
  Grant("fs:write", {"in"});
  agent.Must(file::Symlink, std::string("sub/file"), At("in/near"));
  agent.Must(file::Symlink, At("out/secret"), At("in/far"));
  agent.Must(file::Symlink, std::string("../out"), At("in/door"));
  agent.Must(file::Symlink, At("out/new"), At("in/dangling"));
  const int handle = agent.Must(file::Open, At("out/secret"), O_PATH);
  const std::string before = Snapshot();

  for (const char* path : {"in/near", "out/../in/sub/file", "in/door/../in/sub/./file"}) {
    EXPECT_EQ(agent.Try(file::Fetch, At(path)), kAllowed) << path;
  }
  for (const std::string& path :
       {At("in/far"), At("in/door/secret"), At("in/sub/../../out/secret"),
        fmt::format("/proc/self/fd/{}", handle), "/proc/self/root" + At("out/secret")}) {
    EXPECT_EQ(agent.Try(file::Fetch, path), NoRead("out/secret")) << path;
    EXPECT_EQ(agent.Try(file::Truncate, path), NoWrite("out/secret")) << path;
  }
  EXPECT_EQ(agent.Try(file::Touch, At("in/dangling"), O_WRONLY | O_CREAT), NoWrite("out/new"));
  EXPECT_EQ(Snapshot(), before);
}

TEST_P(Paths, NamesAreComparedInFull) {
  const std::string chunk(16, 'a');
  const std::string longest(NAME_MAX - 1, 'a');
  const Strings granted = {chunk,       chunk + chunk + "x", longest + "x", "two words",
                           "\xff\xfe!", "new\nline",         "\\x41"};
  const Strings others = {chunk.substr(1),
                          chunk + "a",
                          chunk + chunk,
                          chunk + chunk + "y",
                          chunk + chunk + "xx",
                          longest,
                          longest + "y",
                          "b" + longest,
                          "two",
                          "\xff\xfd!",
                          "new",
                          "A"};
  Strings entries;
  for (const std::string& name : Concat(granted, others)) entries.push_back("in/" + name + "/file");
  Plant(entries);
  Strings scopes;
  for (const std::string& name : granted) scopes.push_back("in/" + name);
  Puppet agent = StartBare();
  Grant("fs:read", scopes);
  Grant("fs:write", {"in"}, scopes);
  for (size_t i = 0; i < entries.size(); ++i) {
    const bool named = i < granted.size();
    EXPECT_EQ(agent.Try(file::Fetch, At(entries[i])), named ? kAllowed : NoRead(entries[i]));
    EXPECT_EQ(agent.Try(file::Touch, At(entries[i]), O_WRONLY),
              named ? NoWrite(entries[i]) : kAllowed);
  }
}

// Returns the relative path of a new chain of directories, in which each has the one name.
std::string Dig(const std::string& top, size_t depth) {
  std::string path;
  Fd directory = OpenOutside(top, O_PATH);
  for (size_t level = 0; level < depth; ++level, path += "/d") {
    mkdirat(directory.get(), "d", 0755);
    directory = Fd(Checked(openat(directory.get(), "d", O_PATH), "dig"));
  }
  return path;
}

class Depths : public TreeTest {};

void ExpectDeepGrant(Daemon& capfenced, Puppet& agent, const std::string& bottom) {
  WriteFile(bottom + "/a", kData);
  WriteFile(bottom + "/b", kData);
  capfenced.Mint("agent", "fs:read", {bottom + "/a"});
  EXPECT_EQ(agent.Try(file::Fetch, bottom + "/a"), kAllowed);
  EXPECT_EQ(agent.Try(file::Fetch, bottom + "/b"), NoCapability("fs:read", bottom + "/b"));
}

TEST_P(Paths, DepthDoesNotMatter) {
  Plant({});
  Puppet agent = StartBare();
  Grant("fs:write", {"in"});
  for (const size_t depth : {21, 64, 300}) {
    SCOPED_TRACE(depth);
    const std::string bottom = At("in") + Dig(At("in"), depth);
    ExpectDeepGrant(capfenced, agent, bottom);
    EXPECT_EQ(agent.Try(file::Rename, bottom + "/b", bottom + "/c"), kAllowed);
  }
}

TEST_F(Depths, AScopeMayFillPathMax) {
  Plant({});
  Puppet agent = StartBare();
  const size_t depth = (PATH_MAX - 1 - At("in/a").size()) / 2;
  ExpectDeepGrant(capfenced, agent, At("in") + Dig(At("in"), depth));
}

TEST_F(Depths, ATreeMayBeDeeperThanAnyPath) {
  Plant({});
  Puppet agent = StartBare();
  const Held reading = Grant("fs:read", {"in"});
  const std::string name(NAME_MAX, 'n');
  Fd directory = OpenOutside(At("in"), O_RDONLY);
  for (int level = 0; level < 20; ++level) {
    Checked(mkdirat(directory.get(), name.c_str(), 0755), "make a directory");
    directory = Fd(Checked(openat(directory.get(), name.c_str(), O_RDONLY), "dig"));
  }
  const std::string path = fmt::format("/proc/self/fd/{}", agent.Pass(directory.get()));
  EXPECT_EQ(agent.Try(file::Touch, path, O_RDONLY), kAllowed);
  capfenced.Revoke(reading);
  std::string tail = "...";
  while (tail.size() < PATH_MAX) tail += "/" + name;
  EXPECT_EQ(agent.Try(file::Touch, path, O_RDONLY), Denied("revoked", reading, tail));
}

// Version 2, then rwx for the owner, the group and others.
constexpr std::array<uint32_t, 7> kOpenAcl = {2, 0x70001, ~0U, 0x70004, ~0U, 0x70020, ~0U};

long SetAttribute(Path path, const char* name) {
  return setxattr(path.c_str(), name, kOpenAcl.data(), sizeof(kOpenAcl), 0);
}

long RemoveAttribute(Path path, const char* name) { return removexattr(path.c_str(), name); }

TEST_P(Paths, AttributesNeedWrite) {
  Plant({"in/sub/", "out/sub/"});
  Puppet agent = StartBare();
  Grant("fs:write", {"in"});
  const std::string before = Snapshot();
  const std::array kNames = {"user.note", "system.posix_acl_access", "system.posix_acl_default"};
  for (const char* name : kNames) {
    EXPECT_EQ(agent.Try(SetAttribute, At("out/sub"), name), NoWrite("out/sub")) << name;
    EXPECT_EQ(agent.Try(RemoveAttribute, At("out/sub"), name), NoWrite("out/sub")) << name;
    EXPECT_LT(getxattr(At("out/sub").c_str(), name, nullptr, 0), 0) << name;
  }
  for (const char* name : {"security.note", "security.selinux"}) {
    // Later kernels ask for CAP_SYS_ADMIN before the hook runs.
    EXPECT_THAT(agent.Try(SetAttribute, At("in/sub"), name),
                ::testing::AnyOf(Unrecorded(EOPNOTSUPP), Unrecorded(EPERM)))
        << name;
  }
  EXPECT_EQ(Snapshot(), before);
  for (const char* name : kNames) {
    // Before 6.6 a tmpfs has no user attributes.
    const Verdict unconfined = SetAttribute(root(), name) == 0 ? kAllowed : Unrecorded(errno);
    RemoveAttribute(root(), name);
    const Verdict verdict = agent.Try(SetAttribute, At("in/sub"), name);
    EXPECT_THAT(verdict, ::testing::AnyOf(kAllowed, unconfined)) << name;
    EXPECT_EQ(agent.Try(RemoveAttribute, At("in/sub"), name), verdict) << name;
  }
  EXPECT_NE(Snapshot(), before);
}

class Places : public TreeTest {};

long CopyToMemfd(Path path) {
  const std::string bytes = ContentOf(path);
  const int fd = memfd_create("program", 0);
  return write(fd, bytes.data(), bytes.size()) < 0 ? -1 : fd;
}

TEST_F(Places, AMemfdHoldsDataButDoesNotRun) {
  Plant({"in/program"});
  Puppet agent = StartBare();
  capfenced.Mint("agent", "fs:read", {"/"});
  capfenced.Mint("agent", "fs:exec", {"/"});
  EXPECT_EQ(agent.Try(file::Run, At("in/program")), kAllowed);
  const int fd = agent.Must(CopyToMemfd, At("in/program"));
  EXPECT_EQ(agent.Try(file::ReadByte, fd), kAllowed);
  EXPECT_EQ(agent.Try(file::Run, fmt::format("/proc/self/fd/{}", fd)),
            NoCapability("fs:exec", "memfd"));
  EXPECT_EQ(agent.Try([](int memfd) { return fexecve(memfd, environ, environ); }, fd),
            NoCapability("fs:exec", "memfd"));
}

TEST_F(Places, AMountIsJudgedWhereItIsSeen) {
  Plant({"in/source/file", "in/window/", "in/nested/", "out/source/file", "out/window/"});
  Puppet agent = StartBare();
  Grant("fs:read", {"in"});
  Mount(At("out/source"), At("in/window"), nullptr, MS_BIND);
  Mount(At("in/source"), At("out/window"), nullptr, MS_BIND);
  Mount("nested", At("in/nested"), "tmpfs");
  WriteFile(At("in/nested/file"), kData);
  EXPECT_EQ(agent.Try(file::Fetch, At("in/window/file")), kAllowed);
  EXPECT_EQ(agent.Try(file::Fetch, At("out/source/file")), NoRead("out/source/file"));
  EXPECT_EQ(agent.Try(file::Fetch, At("out/window/file")), NoRead("out/window/file"));

  const int fd = agent.Must(file::Open, At("in/nested/file"), O_RDONLY);
  EXPECT_EQ(agent.Try(file::ReadByte, fd), kAllowed);
  Checked(umount2(At("in/nested").c_str(), MNT_DETACH), "unmount");
  EXPECT_EQ(agent.Try(file::ReadByte, fd), NoCapability("fs:read", "(unreachable)/file"));
}

TEST_F(Places, AnotherNamespaceCannotLendItsNames) {
  Plant({"in/file", "out/file"});
  Puppet agent = StartBare();
  Grant("fs:read", {"in"});
  const Process other({"unshare", "--mount", "sh", "-c",
                       R"(mount --bind "$0/out" "$0/in" && echo ready && read -r line)", root()});
  other.AwaitOutput("ready");
  const Fd ours = OpenOutside(At("in/file"), O_RDONLY);
  const Fd theirs = OpenOutside(fmt::format("/proc/{}/root{}", other.pid(), At("in")), O_RDONLY);
  const Fd their_file(Checked(openat(theirs.get(), "file", O_RDONLY), "open"));
  const Verdict foreign = NoCapability("fs:read", "(unreachable)" + At("in/file"));
  EXPECT_EQ(agent.Try(file::ReadByte, agent.Pass(ours.get())), kAllowed);
  EXPECT_EQ(agent.Try(file::ReadByte, agent.Pass(their_file.get())), foreign);
  EXPECT_EQ(agent.Try(file::Fetch, fmt::format("/proc/self/fd/{}/file", agent.Pass(theirs.get()))),
            foreign);
}

TEST_F(Places, ASandboxUsesTheNamesOfItsOwnNamespace) {
  Plant({"in/", "out/file"});
  static std::string tree;
  tree = root();
  const auto rearrange = [] {
    Checked(unshare(CLONE_NEWNS), "unshare");
    Mount("", "/", nullptr, MS_REC | MS_PRIVATE);
    Mount(tree + "/out", tree + "/in", nullptr, MS_BIND);
  };
  Puppet agent = StartBare("agent", {.before = rearrange});
  Grant("fs:read", {"in"});
  EXPECT_EQ(agent.Try(file::Fetch, At("in/file")), kAllowed);
  EXPECT_EQ(agent.Try(file::Fetch, At("out/file")), NoRead("out/file"));
  const Fd hosts = OpenOutside(At("out/file"), O_RDONLY);
  EXPECT_EQ(agent.Try(file::ReadByte, agent.Pass(hosts.get())), NoRead("out/file"));
}

}  // namespace
}  // namespace capfence::test
