// What the hooks are told of the names that an address stands for.
#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include "base/files.h"
#include "controller/host/hosts_file.h"
#include "controller/housekeeping.h"
#include "tests/unit/controller/native_host.h"

namespace capfence {
namespace {

using testing::UnorderedElementsAre;

Texts Listed(std::string_view text) {
  Texts lines;
  for (const auto& [address, names] : ParseHostsFile(text))
    lines.push_back(fmt::format("{} {}", FormatScope(address), fmt::join(names, " ")));
  return lines;
}

TEST(HostsFile, ItIsReadAsTheCLibraryReadsIt) {
  EXPECT_THAT(Listed("127.0.0.1 localhost mine\r\n::1 ip6-localhost\n# 1.1.1.1 no.test\n"
                     "\t11.0.0.5\tA.Test b.test. # c.test\r\n11.0.0.5 a.test d.test *.e.test\n"
                     "0.0.0.0 ads.test\nnonsense f.test\n10.0.0.0/8 g.test\n2001:db8::1 six.test"),
              UnorderedElementsAre("11.0.0.5 a.test b.test d.test", "[2001:db8::1] six.test"));
}

struct HostNamesTest : testing::Test, NativeHost {
  std::string MakeUp(SandboxId family, const std::string& name) {
    return FormatScope(Must(controller().host_names.MakeUpAddress(family, name)));
  }
  Texts InKernel() const {
    Texts names;
    for (const auto& [key, name] : kernel.ListHostNames()) names.emplace_back(name.text);
    return names;
  }

  const SandboxId one = Create("one");
  const SandboxId other = Create("other");
};

TEST_F(HostNamesTest, AMadeUpAddressLastsAsLongAsItsFamily) {
  EXPECT_EQ(MakeUp(one, "a.test"), "198.18.0.1");
  EXPECT_EQ(MakeUp(other, "b.test"), "198.18.0.1");
  Restart();
  EXPECT_EQ(MakeUp(one, "c.test"), "198.18.0.2");
  EXPECT_EQ(MakeUp(one, "a.test"), "198.18.0.1");
  Must(controller().restrictions.Commit(Operator(), {Restriction::Kind::kDestroy, 0, {{"one"}}}));
  Housekeeping(controller()).Tick();
  EXPECT_THAT(InKernel(), testing::AllOf(testing::Contains("b.test"),
                                         testing::Not(testing::Contains("a.test"))));
}

TEST_F(HostNamesTest, AFamilyThatLooksUpManyLosesOnlyItsOwnOldest) {
  MakeUp(other, "theirs.test");
  MakeUp(one, "used.test");
  MakeUp(one, "oldest.test");
  MakeUp(one, "used.test");
  for (size_t i = 1; i < kMostNamesOfFamily; ++i) MakeUp(one, fmt::format("n{}.test", i));
  EXPECT_THAT(InKernel(), testing::IsSupersetOf({"theirs.test", "used.test"}));
  EXPECT_THAT(InKernel(), testing::Not(testing::Contains("oldest.test")));
  EXPECT_EQ(MakeUp(one, "oldest.test"), "198.18.16.2") << "no address is given out twice";
}

TEST_F(HostNamesTest, TheyFollowTheHostsFile) {
  const auto save = [&](std::string_view text) {
    Must(ReplaceFile(dir / "hosts", text, 0644));
    controller().host_names.ReadHostsFile(dir / "hosts");
    return InKernel();
  };
  EXPECT_THAT(save("11.0.0.5 a.test b.test\n198.18.0.1 c.test\n"),
              UnorderedElementsAre("a.test", "b.test", "c.test"));
  EXPECT_EQ(MakeUp(one, "d.test"), "198.18.0.2");
  EXPECT_THAT(save("11.0.0.5 b.test\n"), UnorderedElementsAre("b.test", "d.test"));
}

}  // namespace
}  // namespace capfence
