// Sandboxes that may make namespaces. files/differential_test.cc adds random bind mounts.
#include <fcntl.h>
#include <linux/if.h>
#include <linux/rtnetlink.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/syscall.h>

#include <dirent.h>
#include "tests/guest/files/tree.h"
#include "tests/guest/users/fixture.h"

namespace capfence::test {
namespace {

using Path = const std::string&;

long MapOwnIds(uid_t uid) {
  const auto put = [](const char* file, const std::string& text) {
    return write(Fd(open(file, O_WRONLY | O_CLOEXEC)).get(), text.data(), text.size()) > 0;
  };
  const std::string map = fmt::format("0 {} 1", uid);
  return put("/proc/self/setgroups", "deny") && put("/proc/self/uid_map", map) &&
                 put("/proc/self/gid_map", map)
             ? 0
             : -1;
}

long MountAt(Path from, Path onto, const char* type) {
  return mount(from.c_str(), onto.c_str(), type, type == nullptr ? MS_BIND | MS_REC : 0, nullptr);
}

long BindAt(Path from, Path onto) { return MountAt(from, onto, nullptr); }

class Nested : public UserTest {
 protected:
  void SetUp() override {
    UserTest::SetUp();
    alice.Run(R"(mkdir -p work/{.git/hooks,hidden,sub,mount} outside docs
      echo data | tee work/{file,.env,hidden/file,sub/file} outside/file docs/file; cp /usr/bin/true outside)");
    ASSERT_EQ(alice
                  .Run("capfence sandbox create agent --nested --rw work --ro docs --except "
                       "work/hidden --except '**/.env'")
                  .err,
              "");
    agent.emplace(capfenced, "agent@alice");
    agent->Must(unshare, CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWNET);
    agent->Must(MapOwnIds, alice.uid());
  }
  std::string At(std::string_view path) const { return fmt::format("{}/{}", alice.home(), path); }

  std::optional<Puppet> agent;
};

TEST_F(Nested, ABindMountGivesNoFileANameThatEscapesARule) {
  const std::string alias = At("work/mount");
  for (const char* folder : {"outside", "work/hidden"}) {
    ASSERT_EQ(agent->Try(BindAt, At(folder), alias), kAllowed);
    EXPECT_EQ(agent->Try(file::Fetch, alias + "/file"),
              NoCapability("fs:read", At(folder) + "/file"));
    EXPECT_EQ(agent->Try(file::Create, alias + "/new"),
              NoCapability("fs:write", At(folder) + "/new"));
  }
  agent->Must(BindAt, At("work/.git/hooks"), alias);
  EXPECT_EQ(agent->Try(file::Create, alias + "/pre-commit"),
            NoCapability("fs:write", At("work/.git/hooks/pre-commit")));
  agent->Must(BindAt, At("docs"), alias);
  EXPECT_EQ(agent->Try(file::Fetch, alias + "/file"), kAllowed);
  EXPECT_EQ(agent->Try(file::Truncate, alias + "/file"), NoCapability("fs:write", At("docs/file")));
  EXPECT_EQ(agent->Try(file::Fetch, At("work/file")), kAllowed);
  agent->Must(BindAt, At("work/.env"), At("work/file"));
  EXPECT_EQ(agent->Try(file::Fetch, At("work/file")), NoCapability("fs:read", At("work/.env")));

  agent->Must(BindAt, At("work/sub"), At("outside"));
  EXPECT_EQ(agent->Try(file::Fetch, At("outside/file")), kAllowed);
  EXPECT_EQ(agent->Try(file::Create, At("outside/.env")),
            NoCapability("fs:write", At("work/sub/.env")));
}

TEST_F(Nested, NorDoesANewRootOrAMountThatIsDetached) {
  const std::string root = At("work/mount");
  agent->Must(MountAt, std::string("own"), root, "tmpfs");
  for (const char* name : {"/old", "/usr"})
    ASSERT_EQ(agent->Try(file::MakeDirectory, root + name), kAllowed);
  agent->Must(BindAt, At("outside"), root + "/usr");
  const int folder = agent->Must(file::Open, root + "/usr", O_PATH);
  agent->Must([](Path top) { return syscall(SYS_pivot_root, top.c_str(), (top + "/old").c_str()); },
              root);
  const Verdict refused = NoCapability("fs:read", At("outside/file"));
  EXPECT_EQ(agent->Try(file::Fetch, "/old" + At("work/file")), kAllowed);
  EXPECT_EQ(agent->Try(file::Fetch, std::string("/usr/file")), refused);
  agent->Must(umount2, "/usr", MNT_DETACH);
  EXPECT_EQ(agent->Try([](int at) { return openat(at, "file", O_RDONLY); }, folder), refused);
}

TEST_F(Nested, ATaskThatCanMountOpensAnyFolderAndListsOnlyThoseGranted) {
  const auto list = [](int fd) {
    std::array<char, 1024> entries{};
    return getdents64(fd, entries.data(), entries.size());
  };
  EXPECT_EQ(agent->Try(list, agent->Must(file::Open, At("work"), O_DIRECTORY)), kAllowed);
  for (const std::string& folder : {At("outside"), At("work/hidden")})
    EXPECT_EQ(agent->Try(list, agent->Must(file::Open, folder, O_DIRECTORY)),
              NoCapability("fs:read", folder));
  EXPECT_EQ(Puppet(capfenced, "agent@alice").Try(file::Open, At("outside"), O_DIRECTORY),
            NoCapability("fs:read", At("outside")));
}

TEST_F(Nested, ARevokeReachesWhatIsOpenUnderAnotherName) {
  const Held held = capfenced.Mint("agent@alice", "fs:read", {At("outside")});
  agent->Must(BindAt, At("outside"), At("work/mount"));
  const int fd = agent->Must(file::Open, At("work/mount/file"), O_RDONLY);
  EXPECT_EQ(agent->Try(file::ReadByte, fd), kAllowed);
  capfenced.Revoke(held);
  EXPECT_EQ(agent->Try(file::ReadByte, fd), Denied("revoked", held, At("outside/file")));
}

TEST_F(Nested, OnlyMountsThatShowNothingNewAreMade) {
  const std::string at = At("work/mount");
  for (const char* type : {"overlay", "sysfs", "fuse", "cgroup2", "mqueue", "ramfs", "binfmt_misc"})
    EXPECT_EQ(agent->Try(MountAt, std::string("none"), at, type), Isolated("mount")) << type;
  EXPECT_EQ(agent->Try(fsopen, "overlay", 0), Unrecorded(ENOSYS));
  EXPECT_EQ(agent->Try(open_tree, -1, "/", OPEN_TREE_CLONE), Unrecorded(ENOSYS));
  EXPECT_EQ(agent->Try(setns, 0, 0), Filtered("setns"));

  EXPECT_EQ(agent->Try(MountAt, std::string("own"), at, "tmpfs"), kAllowed);
  EXPECT_EQ(agent->Try(file::Create, at + "/file"), kAllowed);
  EXPECT_FALSE(std::filesystem::exists(at + "/file"));
}

long AddDevice(int fd) {
  const struct {
    nlmsghdr header;
    ifinfomsg link;
  } request{{sizeof(request), RTM_NEWLINK, NLM_F_REQUEST | NLM_F_CREATE}, {}};
  return send(fd, &request, sizeof(request), 0);
}

long BringUpLoopback(int fd) {
  ifreq request{{"lo"}};
  request.ifr_flags = IFF_UP;
  return ioctl(fd, SIOCSIFFLAGS, &request);
}

TEST_F(Nested, ItsOwnNetworkHasALoopbackAndNothingMore) {
  const Server outside(SOCK_STREAM, "127.0.0.1");
  const int fd = agent->Must(socket, AF_INET, SOCK_DGRAM, 0);
  EXPECT_EQ(agent->Try(BringUpLoopback, fd), kAllowed);
  EXPECT_EQ(agent->Try(Dial, SOCK_STREAM, outside.address()), Unrecorded(ECONNREFUSED));
  EXPECT_EQ(agent->Try(OpenListener, outside.address()), kAllowed);
  EXPECT_EQ(agent->Try(Dial, SOCK_STREAM, outside.address()), kAllowed);
  EXPECT_TRUE(outside.IsQuiet());

  EXPECT_EQ(agent->Try(AddDevice, agent->Must(socket, AF_NETLINK, SOCK_RAW, NETLINK_ROUTE)),
            Isolated("network setting"));
  EXPECT_EQ(agent->Try(SetOption, fd, SOL_SOCKET, SO_RCVBUFFORCE, 1), Unrecorded(EPERM));
  const auto set_mtu = [](int any) {
    ifreq request{{"lo"}};
    request.ifr_mtu = 1300;
    return ioctl(any, SIOCSIFMTU, &request);
  };
  EXPECT_EQ(agent->Try(set_mtu, fd), Isolated("network setting"));
}

TEST_F(Nested, AChildGetsNeitherItsParentsTmpfsNorItsLoopback) {
  EXPECT_EQ(
      alice.Transcript(
          R"sh(capfence exec agent -- bwrap --unshare-user --unshare-net --dev-bind / / --tmpfs /mnt bash -c '
    echo mine >/mnt/file; try="cat /mnt/file; : </dev/tcp/127.0.0.1/9"
    (bash -c "$try"; capfence run --nested -- bash -c "$try") 2>&1 | sed "s/.*: //" | uniq')sh"),
      "mine\nConnection refused\nOperation not permitted\n");
}

TEST_F(Nested, AGrantOnAReadOnlyMountWritesThroughNoOther) {
  const std::string view = At("work/mount");
  Checked(BindAt(At("outside"), view), "bind");
  Checked(
      mount(nullptr, view.c_str(), nullptr, MS_REMOUNT | MS_BIND | MS_RDONLY | MS_NOEXEC, nullptr),
      "remount");
  EXPECT_EQ(
      alice.Transcript(
          R"sh(capfence run --nested --rw work -- bwrap --dev-bind / / --bind outside /mnt bash -c '
    cat /mnt/file; echo more >>/mnt/file; /mnt/true' 2>&1 | sed 's/.*: //')sh"),
      "data\nOperation not permitted\nOperation not permitted\n");
  Checked(umount2(view.c_str(), MNT_DETACH), "unmount");
}

TEST_F(Nested, BubblewrapWorksOnlyWithItAndAChildGetsItOnlyFromItsParent) {
  const std::string wrapped =
      R"( bwrap --unshare-all --die-with-parent --ro-bind / / --dev /dev --proc /proc --tmpfs /tmp \
    --bind ~/work /mnt --ro-bind ~/outside /opt bash -c 'echo $$ >/tmp/pid; cat /tmp/pid /mnt/file /opt/file /proc/self/comm')";
  const std::string expected = "2\ndata\ncat: /opt/file: Operation not permitted\ncat\n";
  EXPECT_EQ(alice.Transcript("capfence exec agent --" + wrapped), expected);
  EXPECT_EQ(alice.Transcript("capfence exec agent -- capfence run --nested --ro ~/work/file --" +
                             wrapped),
            expected);
  EXPECT_THAT(alice.Transcript("capfence exec agent -- capfence run -- unshare -U true"),
              HasSubstr("Operation not permitted"));
  for (const std::string command : {"unshare -U true", "bwrap --dev-bind / / true"}) {
    EXPECT_THAT(alice.Transcript("capfence run -- bash -c '" + command + "; capfence why'"),
                HasSubstr("--nested"));
  }
  EXPECT_THAT(alice.Transcript("capfence run -- capfence run --nested -- true"),
              HasSubstr("scope_exceeds"));
}

}  // namespace
}  // namespace capfence::test
