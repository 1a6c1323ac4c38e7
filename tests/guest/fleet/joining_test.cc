// Joining, leaving and being kept out.
#include <fcntl.h>
#include <sys/stat.h>

#include <filesystem>

#include "tests/guest/fleet/site.h"

namespace capfence::test {
namespace {

std::string RefusalOf(const Strings& command) {
  const Finished finished = Process(command).Wait();
  EXPECT_EQ(finished.status, 2) << finished.err;
  return finished.err;
}

void AwaitProblem(const Daemon& host, const std::string& pattern) {
  const auto matches = ::testing::Matches(::testing::ContainsRegex(pattern));
  Await(pattern, [&] { return matches(host.Get("/v1/fleet").Dump()); });
}

TEST_F(Fleet, BadFlagsAndKeysAreRefusedWithTheirCause) {
  const Daemon idle({}, Daemon::Initially::kStopped);
  const std::string key = idle.directory() + "/key";
  const auto with = [&](const std::string& url, const std::string& name) {
    return RefusalOf(
        Concat(idle.Command(), {"--etcd", url, "--fleet-key", key, "--host-name", name}));
  };
  EXPECT_THAT(RefusalOf(Concat(idle.Command(), {"--etcd", "http://127.0.0.1:1"})),
              HasSubstr("requires"));
  EXPECT_THAT(with("127.0.0.1:1", "d"), HasSubstr("is not http://HOST:PORT"));
  EXPECT_THAT(with("http://127.0.0.1:1", "d:e"), HasSubstr("bad host name"));
  WriteFile(key, std::string(31, 'k'));
  Checked(chmod(key.c_str(), 0640), "change the key's mode");
  EXPECT_THAT(with("http://127.0.0.1:1", "d"), HasSubstr("must be private"));
  Checked(chmod(key.c_str(), 0600), "change the key's mode");
  EXPECT_THAT(with("http://127.0.0.1:1", "d"), HasSubstr("has 31 bytes"));
  EXPECT_THAT(RefusalOf({ProgramPath("capfenced"), "--state-dir", a.directory() + "/state"}),
              HasSubstr("this host is in a fleet"));
}

TEST_F(Fleet, NoSandboxReadsTheKey) {
  const std::string key = site.directory() + "/key";
  const std::string beside = site.directory() + "/beside";
  WriteFile(beside, "");
  Puppet task = Start(a, "task", {{"read_write", List({"/"})}});
  const auto open_to_read = [](const std::string& path) { return open(path.c_str(), O_RDONLY); };
  EXPECT_EQ(task.Try(open_to_read, beside), kAllowed);
  EXPECT_EQ(task.Try(open_to_read, key), OffLimits("fs:read", key));
  EXPECT_EQ(task.Call([](const std::string& from,
                         const std::string& to) { return rename(from.c_str(), to.c_str()); },
                      beside, key),
            -EPERM);
}

TEST_F(Fleet, AHostJoinsUnderAFreeNameRebootsAndIsRemoved) {
  Puppet task = Start(b, "task");
  Daemon d(site.Joining("a", "4s"));
  AwaitProblem(d, "another daemon has the host name a");
  EXPECT_EQ(d.TryCreate("any").Code(), "lease_lapsed");
  d.Stop();
  d.Configure({}, site.Joining("d", "4s"));
  d.Start();
  const Held first = Give(d, Root(d, "net:connect", {"127.0.0.1"}), "b:task");
  EXPECT_EQ(task.Try(Probe, peer), kAllowed);
  EXPECT_EQ(a.Request("DELETE", "/v1/fleet/hosts/b").body.Code(), "forbidden");

  d.Stop();
  OutputOf(Concat(d.Command(), {"--unload", "--force"}));
  d.Start();
  Await("the revocation",
        [&] { return b.Get("/v1/capabilities/" + first.id)["state"] == "revoked"; });
  Give(d, Root(d, "net:connect", {"127.0.0.1"}), "b:task");
  EXPECT_EQ(task.Try(Probe, peer), kAllowed);

  d.Stop();
  std::filesystem::remove(d.directory() + "/state/fleet.db");
  EXPECT_THAT(RefusalOf(d.Command()), HasSubstr("no longer says what this host gave"));
  OutputOf(Concat(d.Command(), {"--unload", "--force"}));
  Await("the removal", [&] { return a.Cli({"fleet", "remove", "d"}).status == 0; });
  EXPECT_THAT(task.Try(Probe, peer), HasSubstr("revoked"));
  EXPECT_EQ(a.Get("/v1/fleet").Objects("hosts").size(), 3U);
}

TEST(FleetOverTls, TakesAClientCertificateAndStartsFromTheFirstHostsEpoch) {
  const std::string dir = MakeTemporaryDirectory();
  OutputOf({"sh", "-ec", R"sh(
    cd "$0"; umask 077; head -c 32 /dev/urandom >key
    new() { name=$1; shift; openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \
      -subj "/CN=$name" -keyout "$name.key" -out "$name.pem" "$@"; }
    new ca
    new own -CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1)sh",
            dir});
  const std::string port = std::to_string(FreshPort());
  const std::string url = "https://127.0.0.1:" + port;
  const Process etcd({"etcd", "--data-dir=" + dir + "/data", "--listen-client-urls=" + url,
                      "--advertise-client-urls=" + url,
                      fmt::format("--listen-peer-urls=http://127.0.0.1:{}", FreshPort()),
                      "--client-cert-auth", "--trusted-ca-file=" + dir + "/ca.pem",
                      "--cert-file=" + dir + "/own.pem", "--key-file=" + dir + "/own.key"});
  const Strings small = {"--max-sandboxes=64", "--max-scopes=8192"};
  const Strings joining = Concat(small, {"--fleet-key=" + dir + "/key", "--host-name=only",
                                         "--fleet-lease=60s", "--etcd-ca=" + dir + "/ca.pem"});
  const Strings certified =
      Concat(joining, {"--etcd-cert=" + dir + "/own.pem", "--etcd-key=" + dir + "/own.key"});
  Daemon host(small);
  EXPECT_EQ(host.Get("/v1/fleet").Code(), "not_found");
  host.TryApply(kOpenNetwork, {{"epoch", 7}}).Ok();
  const auto restart = [&](const Strings& flags, const std::string& at) {
    host.Stop();
    host.Configure({}, Concat(flags, {"--etcd=" + at}));
    host.Start();
  };

  restart(joining, url);
  AwaitProblem(host, "bad certificate|certificate required");  // Debian 12's etcd, and 13's.
  restart(certified, "https://localhost:" + port);
  AwaitProblem(host, "certificate verify failed");
  EXPECT_EQ(host.TryCreate("any").Code(), "lease_lapsed");
  restart(certified, url);
  AwaitLease(host, "held");
  EXPECT_EQ(host.Get("/v1/fleet").Number("epoch"), 7U);
  EXPECT_EQ(host.Create("any").Number("epoch"), 7U);
}

}  // namespace
}  // namespace capfence::test
