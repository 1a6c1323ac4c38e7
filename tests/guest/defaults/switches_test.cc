// Ways in which enforcement could be switched off, or stepped around.
#include <sys/mount.h>

#include <filesystem>

#include "base/files.h"
#include "tests/guest/files/tree.h"

namespace capfence::test {
namespace {

using Switches = TreeTest;

TEST_F(Switches, FtraceCannotBeTurnedOffUnderTheHooks) {
  Plant({"secret"});
  Puppet agent = StartBare();
  const auto set = [](std::string_view value) {
    const Fd setting = OpenOutside("/proc/sys/kernel/ftrace_enabled", O_WRONLY);
    return write(setting.get(), value.data(), value.size()) < 0 ? errno : 0;
  };
  for (const char* off : {"0", "0\n", " 0", "00", "0x0", "-0"}) EXPECT_EQ(set(off), EPERM) << off;
  EXPECT_EQ(set("1\n"), 0);
  EXPECT_EQ(agent.Try(file::Fetch, At("secret")), NoRead("secret"));
  EXPECT_TRUE(capfenced.Get("/v1/status")["enforcing"].as_bool());
}

TEST_F(Switches, ThePinsCannotBeRemovedWhileASandboxHasTasks) {
  Puppet agent = StartBare();
  std::error_code error;
  std::filesystem::remove_all(capfenced.pin_dir(), error);
  EXPECT_EQ(error.value(), EPERM);
  for (const auto& pin : std::filesystem::recursive_directory_iterator(capfenced.pin_dir())) {
    EXPECT_EQ(std::remove(pin.path().c_str()) == 0 ? 0 : errno, EPERM) << pin;
  }
  EXPECT_EQ(file::Rename(capfenced.pin_dir(), "/sys/fs/bpf/elsewhere") == 0 ? 0 : errno, EPERM);
  EXPECT_EQ(umount2("/sys/fs/bpf", MNT_DETACH) == 0 ? 0 : errno, EBUSY);
  EXPECT_EQ(file::MakeDirectory("/sys/fs/bpf/others"), 0);
  EXPECT_EQ(rmdir("/sys/fs/bpf/others"), 0);
  capfenced.Act("destroy", "agent");
  EXPECT_EQ(agent.Wait(), -SIGKILL);
}

TEST_F(Switches, AJailersProgramIsEnforcedWhateverItIsCalledInTheJail) {
  Plant({"bin/", "secret"});
  std::filesystem::copy("/usr/bin/dash", At("bin/multicall"));
  Checked(file::Symlink("multicall", At("bin/sh")), "make a link");
  capfenced.Create("jail", {{"grants", List({"fs:read=/data/bin", "fs:exec=/data/bin"})}});
  Process jail = capfenced.StartCli({"exec",
                                     "jail",
                                     "--enforce-at",
                                     "sh",
                                     "--",
                                     "bash",
                                     "-c",
                                     R"(echo waiting; read -r; exec "$@")",
                                     "-",
                                     "bwrap",
                                     "--cap-drop",
                                     "ALL",
                                     "--ro-bind",
                                     "/usr",
                                     "/usr",
                                     "--symlink",
                                     "usr/lib",
                                     "/lib",
                                     "--symlink",
                                     "usr/lib64",
                                     "/lib64",
                                     "--bind",
                                     root(),
                                     "/data",
                                     "/data/bin/sh",
                                     "-c",
                                     "read line </data/secret || echo denied"});
  jail.AwaitOutput("waiting");
  EXPECT_EQ(capfenced.Get("/v1/sandboxes").Objects("sandboxes").at(0).Text("mode"), "pending");
  EXPECT_EQ(jail.Wait().out, "waiting\ndenied\n");
  EXPECT_EQ(capfenced.TakeRecords("denied").back().Text("object"), "/data/secret");
  EXPECT_EQ(capfenced.Show("jail").Text("mode"), "enforce");
}

TEST_F(Switches, NoSocketOptionChoosesARouteOrAPort) {
  constexpr int kLocalPortRange = 51;
  Puppet agent = Start("agent", {{"grants", List({"net:connect=127.0.0.1", "net:raw"})}});
  const int udp = agent.Must(socket, AF_INET, SOCK_DGRAM, 0);
  EXPECT_EQ(agent.Try(SetOption, udp, SOL_SOCKET, SO_PRIORITY, 1), kAllowed);
  for (const auto& [level, name] : {std::pair<int, int>(SOL_SOCKET, SO_MARK),
                                    {IPPROTO_IP, IP_TRANSPARENT},
                                    {IPPROTO_IP, kLocalPortRange}}) {
    EXPECT_EQ(agent.Try(SetOption, udp, level, name, 1), Isolated(OptionName(level, name)));
  }
  const auto send_marked = [](int fd, Address peer) {
    const cmsghdr head{CMSG_LEN(sizeof(int)), SOL_SOCKET, SO_MARK};
    alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
    std::memcpy(control.data(), &head, sizeof(head));
    const msghdr message{.msg_name = const_cast<sockaddr*>(peer.get()),
                         .msg_namelen = peer.size(),
                         .msg_control = control.data(),
                         .msg_controllen = control.size()};
    return sendmsg(fd, &message, 0);
  };
  EXPECT_EQ(agent.Try(send_marked, udp, Address("127.0.0.1", 9)),
            Isolated(OptionName(SOL_SOCKET, SO_MARK)));
}

}  // namespace
}  // namespace capfence::test
