#include "tests/guest/broker/api.h"
#include "tests/guest/taps/vm.h"

namespace capfence::test {
namespace {

using TapSecrets = ApiTest;

TEST_F(TapSecrets, AGuestUsesOneWithNoProxy) {
  MakeTap();
  capfenced.Create("vm", {{"profiles", List({"qemu-microvm"})}, {"secrets", List({"key"})}});
  capfenced.Post(RouteOf("vm") + "/tap", {{"device", "vm0"}}).Ok();
  const std::string folder = MakeTemporaryDirectory();
  WriteFile(folder + "/resolv.conf", "nameserver 10.7.0.1\n");
  const Strings variables =
      Lines(capfenced.Cli({"exec", "vm", "--", "printenv", "KEY", "SSL_CERT_FILE"}).out);
  const Strings client =
      Concat({"unshare", "--mount"},
             WithApi(fmt::format(
                 "mount --bind {}/resolv.conf /etc/resolv.conf; KEY={} api --cacert {} $url",
                 folder, variables.at(0), variables.at(1))));
  EXPECT_EQ(Vm(capfenced, "vm", "vm0").Inside([&] { return OutputOf(client); }),
            "2.0 0 " + variables[0] + "\n");
  Ip("link del vm0");
}

}  // namespace
}  // namespace capfence::test
