// The Unix sockets of Firecracker and Cloud Hypervisor, with a puppet for the VMM. `scripts/demo
// microvm` covers AF_VSOCK, with real guests.
#include <fcntl.h>
#include <gmock/gmock-more-matchers.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "tests/guest/broker/client.h"

namespace capfence::test {
namespace {

using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::IsEmpty;

constexpr int kApi = 7440;
constexpr int kProxy = 7441;
constexpr int kFiles = 7442;

long ClaimCid(uint64_t cid) {
  constexpr unsigned long kSetGuestCid = _IOW(0xaf, 0x60, uint64_t);  // linux/vhost.h is not C++.
  const int device = open("/dev/vhost-vsock", O_RDWR);
  return device >= 0 ? ioctl(device, kSetGuestCid, &cid) : -1;
}

class Vsock : public BrokerTest {
 protected:
  void SetUp() override {
    BrokerTest::SetUp();
    capfenced.Create("vm");
    const Finished bound = Bind("vm", "--path", path);
    ASSERT_THAT(bound.out, HasSubstr("CAPFENCE_SOCKET=vsock:2:7440")) << bound.err;
    vmm.emplace(capfenced, "vm");
    Checked(chmod(folder.c_str(), 0777), "open up " + folder);
  }

  Finished Bind(const std::string& name, const std::string& kind, const std::string& value) {
    return capfenced.Cli({"sandbox", "vsock", name, kind, value, "--user", "nobody"});
  }

  std::string SocketOf(int port) const { return fmt::format("{}_{}", path, port); }

  Fd Send(int port, std::string_view bytes) {
    Fd connection = vmm->Take(vmm->Must(DialPath, SocketOf(port)));
    send(connection.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    return connection;
  }
  Json Ask(std::string_view method, std::string_view target, const Fields& body = {}) {
    return ReadReply(Send(kApi, RequestText(method, target,
                                            body.empty() ? "" : boost::json::serialize(body))))
        .body;
  }
  Fd AskForFile(std::string_view method, const std::string& file, std::string_view body = "") {
    return Send(kFiles, RequestText(method, "/v1/files/" + file, body));
  }
  std::string RefusalOf(std::string_view method, const std::string& file) {
    const Json problem = ReadReply(AskForFile(method, file, "x")).body;
    std::string text = problem.Code();
    for (const char* key : {"errno", "reason", "capability"})
      text += problem.Has(key) ? " " + problem.Text(key) : "";
    return text;
  }

  const std::string folder = MakeTemporaryDirectory();
  const std::string path = folder + "/v.sock";
  std::optional<Agent> vmm;
};

TEST_F(Vsock, IdentityComesFromTheChannel) {
  EXPECT_EQ(Ask("GET", "/v1/status").Text("sandbox"), "vm");
  EXPECT_EQ(Ask("GET", "/v1/keys").Code(), "forbidden");
  Puppet other = Start("other", {{"grants", List({"unix:connect=/"})}});
  const Held theirs = capfenced.Mint("other", "net:connect", {"example.test"});
  EXPECT_EQ(Ask("POST", "/v1/tokens/verify", {{"token", theirs.token}}).Code(), "not_holder");
  for (const int port : {kApi, kProxy, kFiles}) {
    EXPECT_EQ(other.Try(DialPath, SocketOf(port)), Isolated("Unix socket"));
    const Fd untagged = ConnectToPath(SocketOf(port));
    if (port == kApi) Say(untagged, RequestText("GET", "/v1/status"));
    EXPECT_EQ(ReadReply(untagged).body.Code(), "forbidden");
  }
  EXPECT_EQ(other.Try(Write, other.Pass(Send(kApi, "").get())), Isolated("Unix socket"));
  EXPECT_EQ(Bind("other", "--path", path).status, 1);
  EXPECT_EQ(capfenced.Cli({"sandbox", "vsock", "vm", "--none"}).status, 0);
  Await("the sockets to go", [&] { return std::filesystem::is_empty(folder); });
}

// Firecracker and Cloud Hypervisor both do.
TEST_F(Vsock, TheVmmMayListenAtItsPathAndNowhereBesideIt) {
  const auto listen_at = [](const std::string& where) {
    const Fd listener(socket(AF_UNIX, SOCK_STREAM, 0));
    sockaddr_un address{AF_UNIX};
    where.copy(address.sun_path, sizeof(address.sun_path) - 1);
    return bind(listener.get(), reinterpret_cast<sockaddr*>(&address), sizeof(address));
  };
  EXPECT_EQ(vmm->Try(listen_at, path), kAllowed);
  EXPECT_EQ(vmm->Try(listen_at, path + "_1"), NoCapability("fs:write", path + "_1"));
}

TEST_F(Vsock, TheGuestGetsTheProxy) {
  const Server site(SOCK_STREAM, kPublicAddress);
  const std::string target = fmt::format("example.test:{}", site.address().port());
  const std::string request = "CONNECT " + target + " HTTP/1.1\r\n\r\nearly";
  EXPECT_EQ(ReadReply(Send(kProxy, request)).body.Text("errno"), "EPERM");
  EXPECT_THAT(Denials(), ElementsAre("EPERM no_capability " + target + " -"));
  capfenced.Mint("vm", "net:connect", {target});
  const Fd client = Send(kProxy, request);
  EXPECT_EQ(site.Receive(), "early");
}

TEST_F(Vsock, TheHooksJudgeTheGuestsUseOfHostFiles) {
  const std::string file = folder + "/notes";
  EXPECT_EQ(RefusalOf("PUT", file), "denied EPERM no_capability");
  EXPECT_THAT(Denials(), ElementsAre("EPERM no_capability " + file + " -"));
  const Held writing = capfenced.Mint("vm", "fs:write", {folder});
  capfenced.Mint("vm", "fs:read", {folder});
  EXPECT_EQ(ReadReply(AskForFile("PUT", file, "one ")).body.Number("written"), 4);
  EXPECT_EQ(ReadReply(AskForFile("POST", file, "two")).body.Number("written"), 3);
  EXPECT_THAT(HearAll(AskForFile("GET", file + "?offset=2")), EndsWith("\r\n\r\ne two"));
  EXPECT_EQ(OutputOf({"stat", "-c", "%U", file}), "nobody\n");

  WriteFile(folder + "/roots", "");
  Checked(chmod((folder + "/roots").c_str(), 0600), "close a file");
  EXPECT_EQ(RefusalOf("GET", folder + "/roots"), "io_error EACCES");
  EXPECT_EQ(RefusalOf("GET", folder + "/absent"), "io_error ENOENT");
  for (const char* odd : {"/proc/self/status", "/dev/null", "/usr"})
    EXPECT_EQ(RefusalOf("GET", odd), "bad_request") << odd;
  EXPECT_THAT(Denials(), IsEmpty());

  std::filesystem::create_symlink("/etc/fstab", folder + "/link");
  WriteFile("/etc/fstab", "");
  EXPECT_EQ(RefusalOf("GET", folder + "/link"), "denied EPERM no_capability");
  capfenced.Revoke(writing);
  EXPECT_EQ(RefusalOf("PUT", file), "denied EACCES revoked " + writing.id);
  EXPECT_THAT(Denials(), ElementsAre("EPERM no_capability /etc/fstab -",
                                     "EACCES revoked " + file + " " + writing.id));
  EXPECT_EQ(Checked(ReadFile(file)), "one two");
}

// Whatever it has done to the number in its memory, a device that has another CID doesn't start.
TEST_F(Vsock, AVmmCannotRunAGuestUnderACidThatGotPastTheCheck) {
  constexpr unsigned long kSetGuestCid = _IOW(0xaf, 0x60, uint64_t);
  constexpr unsigned long kSetRunning = _IOW(0xaf, 0x61, int);
  OutputOf({"modprobe", "vhost_vsock"});
  Puppet qemu = Start("qemu", {{"profiles", List({"qemu-microvm"})}});
  EXPECT_EQ(Bind("qemu", "--cid", "17").status, 0);
  const auto stop = [](int device) {
    return ioctl(device, kSetRunning, &static_cast<const int&>(0));
  };
  for (uint64_t cid : {17, 18}) {
    const Fd device(Checked(open("/dev/vhost-vsock", O_RDWR | O_CLOEXEC), "open vhost-vsock"));
    Checked(ioctl(device.get(), kSetGuestCid, &cid), "set a CID");
    Checked(ioctl(device.get(), _IO(0xaf, 0x01)), "own the device");
    // The device answers EPERM to all but its owner, with no record.
    EXPECT_EQ(qemu.Try(stop, qemu.Pass(device.get())),
              cid == 17 ? Unrecorded(EPERM) : Isolated("vsock CID 18"));
  }
}

TEST_F(Vsock, AVmmCanGiveItsGuestOnlyTheCidThatIsBoundToIt) {
  OutputOf({"modprobe", "vhost_vsock"});
  Puppet qemu = Start("qemu", {{"profiles", List({"qemu-microvm"})}});
  EXPECT_EQ(qemu.Try(ClaimCid, 7UL), Isolated("vsock CID 7"));
  EXPECT_EQ(Bind("qemu", "--cid", "7").status, 0);
  EXPECT_EQ(qemu.Try(ClaimCid, 7UL), kAllowed);
  EXPECT_EQ(qemu.Try(ClaimCid, 8UL), Isolated("vsock CID 8"));
  EXPECT_THAT(Bind("vm", "--cid", "7").err, HasSubstr("bound to sandbox qemu"));
  EXPECT_EQ(Bind("vm", "--cid", "2").status, 2);
  EXPECT_EQ(capfenced.Cli({"sandbox", "vsock", "qemu", "--none"}).status, 0);
  EXPECT_THAT(Bind("vm", "--cid", "7").err, HasSubstr("a running guest has CID 7"));
  EXPECT_THAT(capfenced.Cli({"sandbox", "vsock", "vm", "--cid", "9"}).err,
              HasSubstr("give --user"));
  for (const char* profile : {"firecracker", "cloud-hypervisor"}) {
    capfenced.Create(profile, {{"profiles", List({profile})}});
    EXPECT_EQ(capfenced.Cli({"check", profile, "fs:write", "/dev/kvm"}).status, 0);
  }
}

}  // namespace
}  // namespace capfence::test
