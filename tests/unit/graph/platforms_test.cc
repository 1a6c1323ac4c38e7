// The sandboxes of containers, and the taps of microVMs.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "graph/containers.h"
#include "graph/taps.h"
#include "tests/unit/graph/world.h"

namespace capfence {
namespace {

using ::testing::HasSubstr;

struct Containers : testing::Test, World {
  Containers() {
    Apply(R"([groups.tenants]
      [groups.team-a]
      [groups.admin]
      [profiles.keyed]
      grants = ["secret:use=admin-key"]
      [containers]
      group = "tenants"
      sandboxes = ["ci-*"]
      [containers.namespaces.a]
      groups = ["team-*"]
      secrets = ["a-key"])");
  }

  std::string GroupFor(const ContainerWishes& wishes, std::optional<std::string> space = {}) const {
    const auto made =
        DescribeSandboxFor(graph, {"id", std::move(space), wishes, Must(MakePathScope("/c"))});
    return made ? made->sandbox.group.value_or("") : CodeOf(made);
  }
};

TEST_F(Containers, ANamespaceChoosesOnlyWhatItsOwnTableLists) {
  EXPECT_EQ(GroupFor({}), "tenants");
  EXPECT_EQ(GroupFor({}, "a"), "tenants");
  EXPECT_EQ(GroupFor({.group = "team-a"}, "a"), "team-a");
  EXPECT_EQ(GroupFor({.group = "team-b"}, "a"), "not_found");
  EXPECT_EQ(GroupFor({.group = "admin"}, "a"), "forbidden");
  EXPECT_EQ(GroupFor({.group = "team-a"}, "b"), "forbidden");
  EXPECT_EQ(GroupFor({.group = "team-a"}), "forbidden");
}

TEST_F(Containers, ASecretMustBeListedEvenIfAProfileNamesIt) {
  EXPECT_EQ(GroupFor({.secrets = {"a-key"}}, "a"), "tenants");
  EXPECT_EQ(GroupFor({.secrets = {"a-key"}}), "forbidden");
  EXPECT_EQ(GroupFor({.profiles = {"keyed"}}, "a"), "forbidden");
}

TEST_F(Containers, ASandboxThatExistsMustBeListedAndTakesNothingMore) {
  Create("ci-1");
  Create("admin");
  const auto join = [&](const ContainerWishes& wishes, std::optional<std::string> space = {}) {
    return CodeOf(FindSandboxFor(graph, {"id", std::move(space), wishes}));
  };
  EXPECT_EQ(join({.sandbox = "ci-1"}), "ok");
  EXPECT_EQ(join({.sandbox = "ci-1"}, "a"), "forbidden");
  EXPECT_EQ(join({.sandbox = "admin"}), "forbidden");
  EXPECT_EQ(join({.sandbox = "absent"}), "forbidden");
  EXPECT_EQ(join({.sandbox = "ci-1", .connect = {"*"}}), "bad_request");
}

TEST_F(Containers, ARootThatHoldsADeniedPathIsRefused) {
  Apply("[classes.'fs:read']\nallow = ['/']\ndeny = ['/srv/root/key']");
  const auto check = [&](const char* root) {
    return CodeOf(CheckContainerRoot(graph, graph.epochs().Latest().number, "default",
                                     Must(MakePathScope(root))));
  };
  EXPECT_EQ(check("/srv/root"), "forbidden");
  EXPECT_EQ(check("/srv/other"), "ok");
}

TEST(ContainerRules, AMistakeIsNamedWithItsLine) {
  for (const auto& [text, words] : {std::pair("group = 'absent'", "no group \"absent\""),
                                    {"groups = ['absent']", "no group"},
                                    {"sandbox = ['a']", "sandbox"},
                                    {"secrets = 'a'", "array"},
                                    {"sandboxes = ['a*b']", "a*b"}}) {
    EXPECT_THAT(DetailOf(ParsePolicy(std::string("[containers]\n") + text)),
                ::testing::AllOf(HasSubstr(words), HasSubstr("2")));
  }
}

TEST(Taps, AddressesAndMacsAreReadAsPeopleWriteThem) {
  EXPECT_EQ(FormatMac(Must(ParseMac("52-54-00-AB-cd-0F"))), "52:54:00:ab:cd:0f");
  for (const char* text : {"", "52:54:00:ab:cd", "52:54:00:ab:cd:0g", "01:00:5e:00:00:01"})
    EXPECT_EQ(CodeOf(ParseMac(text)), "bad_request") << text;
  EXPECT_EQ(Must(ParseGuestAddress("fd00::/64")), Must(ParseGuestAddress("[fd00::]/64")));
  for (const char* text : {"10.0.0.1:80", "10.0.0.0/33", "a.test"})
    EXPECT_EQ(CodeOf(ParseGuestAddress(text)), "bad_request") << text;
}

TEST(Taps, ADeviceHasOneSandboxInEachNamespace) {
  World world;
  const auto bind = [&](const char* name, const Tap& tap) {
    return CodeOf(world.TryCommit(PlanBindTap(world.graph, kOperator, world.Named(name), tap)));
  };
  world.Create("a");
  world.Create("b");
  EXPECT_EQ(bind("a", {"tap0"}), "ok");
  EXPECT_EQ(bind("b", {"tap0"}), "name_taken");
  EXPECT_EQ(bind("b", {"tap0", "/run/netns/b"}), "ok");
  world.Destroy("a");
  for (size_t i = 0; i < kMostTapsOfSandbox; ++i)
    EXPECT_EQ(bind("b", {fmt::format("tap{}", i)}), i + 1 < kMostTapsOfSandbox ? "ok" : "limit");
}

}  // namespace
}  // namespace capfence
