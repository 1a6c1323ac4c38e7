// What a container may ask for. unit.runtime and unit.graph have the rest of the cases.
#include <gmock/gmock-more-matchers.h>

#include <filesystem>

#include "tests/guest/containers/bundle.h"

namespace capfence::test {
namespace {

using ::testing::StartsWith;

class Annotations : public ContainerTest<> {
 protected:
  void SetUp() override {
    ContainerTest::SetUp();
    capfenced.Apply(R"(
      [groups.tenants]
      [groups.trusted]
      [containers]
      group = "tenants"
      [containers.namespaces.platform]
      groups = ["trusted"])");
  }

  // Nothing is left of a container that was refused.
  std::string RefusalOf(Bundle& box) {
    const std::string before = capfenced.State();
    std::string errors = box.Run("echo ran");
    EXPECT_EQ(capfenced.State(), before);
    for (const auto& entry : std::filesystem::directory_iterator(box.folder()))
      EXPECT_THAT(entry.path().filename(), Not(StartsWith("capfence")));
    return errors;
  }
};

TEST_F(Annotations, TheyChooseNoSandboxGroupOrSecretThatThePolicyDoesNotList) {
  capfenced.Create("admin");
  for (const auto& [name, value] : {std::pair("sandbox", "admin"),
                                    {"group", "trusted"},
                                    {"group", "default"},
                                    {"secret", "key"}}) {
    Bundle box;
    EXPECT_THAT(RefusalOf(box.Annotate(name, value)),
                StartsWith(fmt::format(
                    "capfence: forbidden: a container may not choose the {} \"{}\"", name, value)));
  }
  Bundle plain;
  plain.Start();
  EXPECT_EQ(capfenced.Show("box").Text("group"), "tenants");
}

TEST_F(Annotations, AKubernetesNamespaceCountsOnlyFromContainerd) {
  const auto ask = [](Bundle& box) -> Bundle& {
    return box.Annotate("io.kubernetes.cri.sandbox-namespace", "platform")
        .Annotate("group", "trusted");
  };
  Bundle forged;
  EXPECT_THAT(RefusalOf(ask(forged)), HasSubstr("forbidden"));
  Bundle real("pod", MakeTemporaryDirectory() + "/k8s.io");
  ask(real).Start();
  EXPECT_EQ(capfenced.Show("pod").Text("group"), "trusted");
}

TEST_F(Annotations, AContainerThatCannotBeEnforcedDoesNotStart) {
  Bundle privileged;
  privileged.spec()["process"]
      .at("capabilities")
      .at("bounding")
      .as_array()
      .emplace_back("CAP_SYS_ADMIN");
  EXPECT_THAT(RefusalOf(privileged), HasSubstr("can't have \"CAP_SYS_ADMIN\""));
  Bundle on_host;
  on_host.spec()["root"] = Fields{{"path", "/"}};
  EXPECT_THAT(RefusalOf(on_host), HasSubstr("is the host's"));
  Bundle with_ours;
  with_ours.Mount(ProgramPath("../libexec/capfence/capfence-inside"), "/ours");
  EXPECT_THAT(RefusalOf(with_ours), HasSubstr("is capfence's own"));
  Bundle misspelt;
  EXPECT_THAT(RefusalOf(misspelt.Annotate("conect", "a.test")),
              HasSubstr("there is no annotation"));
  Bundle bad_scope;
  EXPECT_THAT(RefusalOf(bad_scope.Annotate("connect", "10.0.0.0/33")), HasSubstr("bad_scope"));
}

TEST_F(Annotations, ASandboxEndsWithARuntimeThatFails) {
  Bundle box;
  const Finished failed = box.Runtime(box.Prepare({"absent"}));
  EXPECT_EQ(failed.status, 1);
  EXPECT_THAT(failed.err, HasSubstr("`absent` not found"));
  Await("the sandbox to end", [&] { return SandboxNames(capfenced).empty(); });
  EXPECT_EQ(box.Run("echo ran"), "ran\n");
}

}  // namespace
}  // namespace capfence::test
