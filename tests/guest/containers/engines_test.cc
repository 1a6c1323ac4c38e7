// A container's life under each engine, on each runtime.
#include "tests/guest/containers/engines.h"

#include <gmock/gmock-more-matchers.h>

#include "tests/guest/broker/name_server.h"
#include "tests/guest/containers/bundle.h"

namespace capfence::test {
namespace {

using ::testing::AllOf;
using ::testing::Each;
using ::testing::IsEmpty;

std::string Said(const Strings& command) {
  const Finished finished = Process(command).Wait();
  return finished.out + finished.err;
}

class EngineTest : public ContainerTest<BrokerTest> {
 protected:
  void Use(const std::string& runtime) {
    ConfigureRuntime(capfenced, runtime);
    DenyPrivate(ConnectRules("'*'",
                             "[groups.agents]\n[containers.namespaces.platform]\n"
                             "groups = ['agents']"));
    WriteFile(volume + "/index.html", "page\n");
  }
  void AwaitSandboxes(const Strings& names) {
    Await("sandboxes to end", [&] { return SandboxNames(capfenced) == names; });
  }
  void ExpectConfined(const std::string& said) {
    EXPECT_THAT(said, AllOf(HasSubstr("Seccomp_filters:\t"), Not(HasSubstr("Seccomp_filters:\t1")),
                            HasSubstr("text"), HasSubstr("key': Permission denied")));
    EXPECT_THAT(Denials(), AllOf(Not(IsEmpty()), Each(denial)));
  }

  const std::string probe = "grep Seccomp_f /proc/self/status; cat /work/file /work/private/key";
  const std::string denial = "EACCES out_of_policy fs:read " + volume + "/private/key";
  NameServer name_server;
  const std::string port = std::to_string(FreshPort());
  Process site{{"busybox", "httpd", "-f", "-p", kPublicAddress + ":" + port, "-h", volume}};
  const std::string fetch = "wget -qO- http://site.test:" + port;
};

// podman and Docker take the same commands.
class Engines : public EngineTest, public ::testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    EngineTest::SetUp();
    Use(GetParam().substr(engine.size() + 1));
    engine == "podman" ? StartPodman() : StartDocker();
  }
  void TearDown() override {
    if (!capfenced.IsRunning()) capfenced.Start();
    Said({engine, "kill", "agent"});
    Said({engine, "rm", "--force", "agent"});
    EngineTest::TearDown();
  }

  Strings Run(const Strings& options, const std::string& script) const {
    return Concat(
        Concat({engine, "run", "--runtime", engine == "podman" ? kInstalledRuntime : "capfence",
                "--volume", volume + ":/work"},
               options),
        {kImage, "sh", "-c", script});
  }
  std::string Start(const Strings& options = {}) const {
    return OutputOf(Run(Concat({"--detach", "--name", "agent"}, options), "exec sleep 1000"))
        .substr(0, 12);
  }
  std::string Exec(const std::string& script) const {
    return Said({engine, "exec", "agent", "sh", "-c", script});
  }

  const std::string engine = GetParam().substr(0, GetParam().find('_'));
};

TEST_P(Engines, RunExecAHealthCheckRestartAndKill) {
  ExpectConfined(Said(Run({"--rm", "--tty", "--init"}, "set -e; tty >/dev/console; " + probe)));
  AwaitSandboxes({});

  const std::string name =
      Start({"--health-cmd", "test ! -e /check || { " + probe + "; } >/said 2>&1",
             "--health-interval", "1s"});
  ExpectConfined(Exec(probe));
  EXPECT_EQ(Exec("echo >>/etc/hosts; touch /dev/shm/new; cp /bin/busybox /new; chmod u+s /new"),
            "");
  Exec("touch /check");
  if (engine == "podman") Said({engine, "healthcheck", "run", "agent"});
  ExpectConfined(
      Exec("until grep -q denied /said; do sleep 0.2; done 2>&-; mv /check /done; "
           "until grep -q denied /said; do sleep 0.2; done; cat /said"));

  const uint64_t first = capfenced.Show(name).Number("id");
  OutputOf({engine, "restart", "--time", "0", "agent"});
  EXPECT_NE(capfenced.Show(name).Number("id"), first);
  ExpectConfined(Exec(probe));
  OutputOf({engine, "kill", "agent"});
  AwaitSandboxes({});
}

// On a network that the operator has made, Docker's name server is on the container's loopback.
TEST_P(Engines, ItGetsANameAndNoOtherAndServesAPublishedPort) {
  Said({engine, "network", "create", "agents"});
  const std::string published = std::to_string(FreshPort());
  const std::string name = Start({"--network", "agents", "--publish", published + ":80"});
  EXPECT_THAT(Exec(fetch), HasSubstr("bad address"));
  OutputOf(capfenced.CliInShell(R"("$@")", {"grant", name, "--connect", "site.test:" + port}));
  EXPECT_EQ(Exec(fetch), "page\n");
  EXPECT_THAT(Exec("nslookup other.test"), HasSubstr("can't find"));
  EXPECT_THAT(name_server.TakeQuestions(), Each("site.test"));
  Exec("httpd -p 80 -h /work");
  EXPECT_EQ(OutputOf({"curl", "-sS", "http://127.0.0.1:" + published}), "page\n");
}

TEST_P(Engines, WhileTheDaemonIsDownItCanOnlyBeEnded) {
  Start();
  capfenced.Stop();
  EXPECT_THAT(Exec("echo ran"), AllOf(HasSubstr("no_daemon"), Not(HasSubstr("ran\n"))));
  EXPECT_THAT(Said(Run({"--rm"}, "echo ran")),
              AllOf(HasSubstr("no_daemon"), Not(HasSubstr("ran\n"))));
  OutputOf({engine, "kill", "agent"});
  OutputOf({engine, "rm", "--force", "agent"});
  capfenced.Start();
  AwaitSandboxes({});
  EXPECT_THAT(Said(Run({"--rm", "--privileged"}, "echo ran")), HasSubstr("leave out --privileged"));
}

TEST_P(Engines, AnImageGrantsItselfNothing) {
  const std::string image = "localhost/greedy:latest";
  OutputOf(
      {engine, "load", "--input", MakeImageArchive(image, {{"io.capfence.connect", "site.test"}})});
  Strings command = Run({"--rm"}, fetch);
  std::ranges::replace(command, kImage, image);
  EXPECT_THAT(Said(command),
              HasSubstr(engine == "podman" ? "an image may not choose" : "bad address"));
}

INSTANTIATE_TEST_SUITE_P(Stock, Engines,
                         ::testing::Values("podman_crun", "podman_runc", "docker_crun",
                                           "docker_runc"),
                         [](const auto& one) { return one.param; });

class Containerd : public EngineTest, public ::testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    EngineTest::SetUp();
    Use(GetParam());
    StartContainerd();
  }

  static Strings Ctr(const Strings& words) {
    return Concat({"ctr", "--address", kContainerdSocket, "--namespace", "k8s.io"}, words);
  }
  static Strings Cri(const Strings& words) {
    return Concat(
        {"/usr/bin/python3", CAPFENCE_TESTS_DIR "/guest/containers/cri.py", kContainerdSocket},
        words);
  }
};

TEST_P(Containerd, RunExecAndKillWithCtr) {
  OutputOf(Ctr({"run", "--detach", "--seccomp", "--runc-binary", kInstalledRuntime, "--mount",
                "type=bind,dst=/work,options=rbind,src=" + volume, kImage, "agent"}));
  ExpectConfined(Said(Ctr({"task", "exec", "--exec-id", "1", "agent", "sh", "-c", probe})));
  OutputOf(Ctr({"task", "delete", "--force", "agent"}));
  OutputOf(Ctr({"container", "delete", "agent"}));
  AwaitSandboxes({});
}

// A kubelet's exec probe is an ExecSync, and it restarts a container by making a new one.
TEST_P(Containerd, APodsLifeThroughTheCri) {
  const std::string pod = OutputOf(Cri(
      {"pod", "platform", "io.capfence.group=agents", "io.capfence.connect=site.test:" + port}));
  OutputOf(Cri({"start", pod, "server", volume, "httpd -f -p 80 -h /work"}));
  const Strings start = Cri({"start", pod, "agent", volume, "exec sleep 1000"});
  std::string agent = OutputOf(start);
  EXPECT_EQ(capfenced.Show(agent.substr(0, 12)).Text("group"), "agents");
  EXPECT_EQ(Said(Cri({"exec", agent, fetch + "; wget -qO- http://127.0.0.1/file"})),
            "page\ntext\n");
  ExpectConfined(Said(Cri({"exec", agent, probe})));

  OutputOf(Cri({"stop", agent}));
  agent = OutputOf(start);
  ExpectConfined(Said(Cri({"exec", agent, probe})));

  capfenced.Stop();
  EXPECT_THAT(Said(Cri({"exec", agent, "echo ran"})), HasSubstr("no_daemon"));
  EXPECT_THAT(Said(Cri({"pod", "platform"})), HasSubstr("no_daemon"));
  OutputOf(Cri({"remove", pod}));
  capfenced.Start();
  AwaitSandboxes({});
}

TEST_P(Containerd, ATenantCannotChooseAGroupOrPassForAnotherNamespace) {
  const std::string pod = OutputOf(Cri({"pod", "tenant", "io.capfence.group=agents",
                                        "io.kubernetes.cri.sandbox-namespace=platform"}));
  EXPECT_THAT(Said(Cri({"start", pod, "agent", volume, "true"})),
              HasSubstr("a container may not choose the group \"agents\""));
  OutputOf(Cri({"remove", pod}));
  AwaitSandboxes({});
}

INSTANTIATE_TEST_SUITE_P(Stock, Containerd, ::testing::Values("crun", "runc"),
                         [](const auto& one) { return one.param; });

}  // namespace
}  // namespace capfence::test
