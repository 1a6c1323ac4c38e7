// What stays closed to a container, though its runtime could do it.
#include <gmock/gmock-more-matchers.h>

#include "tests/guest/containers/bundle.h"

namespace capfence::test {
namespace {

using ::testing::ElementsAre;
using ::testing::StartsWith;

class ContainerIsolation : public ContainerTest<> {
 protected:
  Bundle box;
};

TEST_F(ContainerIsolation, ItMakesNoNamespaceMountKeyOrBpfMap) {
  box.Mount("/usr", "/usr", "ro");
  EXPECT_EQ(box.Run(R"sh(python3 -ISc "
import ctypes, errno
libc = ctypes.CDLL(None, use_errno=True)
def call(*arguments): print(errno.errorcode[ctypes.get_errno()] if libc.syscall(*arguments) < 0 else 'ok')
call(272, 0x10000000)
call(165, b'none', b'/tmp', b'tmpfs', 0, 0)
call(248, b'user', b'name', b'value', 5, -4)
call(321, 0, (ctypes.c_uint * 32)(2, 4, 4, 1), 128)
call(133, b'/tmp/disk', 0o60600, 0x800)
")sh"),
            "EPERM\nEPERM\nEPERM\nEPERM\nEPERM\n");
}

TEST_F(ContainerIsolation, TheDaemonsFolderGivesItOnlyItsOwnSocket) {
  const std::string run = capfenced.directory() + "/run";
  box.Mount("/usr", "/usr", "ro").Start();
  const auto status_from = [&](const std::string& socket) {
    return box.Exec(
        fmt::format("curl -s --unix-socket {}/{} http://capfence/v1/status", run, socket));
  };
  EXPECT_EQ(Json::Parse(status_from("agent.sock")).Text("sandbox"), "box");
  capfenced.TakeRecords();
  EXPECT_EQ(status_from("admin.sock"), "");
  EXPECT_THAT(box.Exec("ls " + run), HasSubstr("not permitted"));
  EXPECT_THAT(Denials(), ElementsAre(StartsWith("EPERM isolation"), StartsWith("EPERM isolation")));
}

TEST_F(ContainerIsolation, TheHostsLoopbackAndProcessesAreNotItsOwn) {
  const Server server(SOCK_STREAM, "127.0.0.1");
  const Address free_port("0.0.0.0", FreshPort());
  box.UseHosts("network").UseHosts("pid");
  box.Run(fmt::format("nc 127.0.0.1 {}; httpd -p {}; kill -CONT {}", server.address().port(),
                      free_port.Text(), getpid()));
  EXPECT_TRUE(server.IsQuiet());
  EXPECT_THAT(Denials(), ElementsAre("EPERM no_capability net:connect " + server.address().Text(),
                                     "EPERM no_capability net:bind " + free_port.Text(),
                                     StartsWith("EPERM isolation")));
}

TEST_F(ContainerIsolation, AnotherContainersRootIsAVolumeLikeAnyOther) {
  Bundle other("other");
  other.Start();
  capfenced.Apply("[containers]\nsandboxes = ['agent']");
  capfenced.Create("agent");
  box.Annotate("sandbox", "agent").Mount(other.folder() + "/root", "/other");
  EXPECT_EQ(box.Run("cat /etc/passwd /other/etc/passwd 2>&-"), "root:x:0:0::/home:/bin/sh\n");
  EXPECT_THAT(Denials(),
              ElementsAre("EPERM no_capability fs:read " + other.folder() + "/root/etc/passwd"));
}

TEST_F(ContainerIsolation, AChildDoesNotReachItsParentsServer) {
  box.Mount(volume, "/work");
  EXPECT_THAT(box.Run(R"(httpd -p 80 -h /work; wget -qO- http://127.0.0.1/file
    capfence run -- wget -qO- http://127.0.0.1/file)"),
              StartsWith("text\nwget: can't connect"));
  EXPECT_THAT(Denials(), ElementsAre("EPERM no_capability net:connect 127.0.0.1:80"));
}

TEST_F(ContainerIsolation, AnImagesLayerMayHaveSetUidProgramsAndAVolumeMayNot) {
  OutputOf({"sh", "-ec", R"(cd $0; mv root lower; mkdir root upper work
    mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work overlay root)",
            box.folder()});
  box.Mount("/usr", "/usr", "ro").Mount(volume, "/work");
  EXPECT_EQ(box.Run(R"sh(/usr/sbin/useradd --no-user-group --gid 5 agent 2>&1 | grep -i audit
    /usr/bin/install -m 4755 /usr/bin/id /id; /usr/bin/cp /usr/bin/id /id
    /usr/bin/setpriv --reuid 1000 /id -u; chmod u+s /work/file 2>&-)sh"),
            "0\n");
  EXPECT_THAT(Denials(), ::testing::Contains("EPERM isolation fs:write " + volume + "/file"));
  OutputOf({"umount", box.folder() + "/root"});
}

TEST_F(ContainerIsolation, OneWithAUserNamespaceStartsAndSeesNoPrivateNetwork) {
  const uint64_t other = capfenced.Create("other", {{"private_net", true}}).Number("id");
  const Fields ids = {{"containerID", 0}, {"hostID", 100000}, {"size", 65536}};
  Fields& settings = box.spec()["linux"].as_object();
  settings["namespaces"].as_array().push_back(Fields{{"type", "user"}});
  settings["uidMappings"] = settings["gidMappings"] = boost::json::array(1, ids);
  OutputOf({"sh", "-ec", "chmod 755 $0/.. $1; chown -R 100000:100000 $0/root", box.folder(),
            capfenced.directory()});
  ConfigureRuntime(capfenced, "runc");
  EXPECT_THAT(box.Run(fmt::format("id -u; cat {}/run/networks/{}", capfenced.directory(), other)),
              StartsWith("0\ncat: can't open"));
}

TEST_F(ContainerIsolation, DestroyingItsSandboxEndsIt) {
  box.Start();
  const auto pid = static_cast<pid_t>(capfenced.TakeRecords("container").at(0).Number("pid"));
  capfenced.Act("destroy", "box");
  Await("the container to end", [&] { return HasEnded(pid); });
  EXPECT_THAT(box.Exec("echo ran"), StartsWith("capfence: not_found"));
}

}  // namespace
}  // namespace capfence::test
