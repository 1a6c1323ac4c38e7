// The programs in examples/, against a real daemon.
#include "tests/guest/harness/fixture.h"

namespace capfence::test {
namespace {

struct Example {
  std::string name;
  Strings command;
};

class Examples : public GuestTest, public ::testing::WithParamInterface<Example> {
 protected:
  Finished HandOver(const Held& capability, const std::string& receiver) {
    return Process(Concat(GetParam().command, {receiver}),
                   {.environment = {"CAPFENCE_RUN_DIR=" + capfenced.directory() + "/run"},
                    .input = capability.token + "\n"})
        .Wait();
  }
};

TEST_P(Examples, RemintAcrossARollAndGiveUpOnARevocation) {
  const uint64_t old = capfenced.Create("parent", {{"base", false}}).Number("epoch");
  const Held token = capfenced.Mint("parent", "net:connect", {"127.0.0.0/8"});
  const uint64_t narrow = capfenced.ForcePublish(ConnectOnlyTo("127.0.0.1"));
  capfenced.Create("child", {{"base", false}});

  const Finished handed = HandOver(token, "child");
  ASSERT_EQ(handed.status, 0) << handed.err;
  const std::vector<Json> held = capfenced.Show("child").Objects("capabilities");
  ASSERT_EQ(held.size(), 1);
  EXPECT_EQ(held[0].Text("parent"), token.id);
  EXPECT_EQ(handed.out, fmt::format("re-minting from epoch {} to {}\n{} can use: 127.0.0.1\n", old,
                                    narrow, held[0].Text("id")));

  capfenced.Revoke(token);
  const Finished refused = HandOver(token, "child");
  EXPECT_EQ(refused.status, 1);
  EXPECT_EQ(refused.out, "");
  EXPECT_THAT(refused.err, ::testing::StartsWith("revoked: "));
}

INSTANTIATE_TEST_SUITE_P(
    Clients, Examples,
    ::testing::Values(
        Example{"FindPackage", {CAPFENCE_EXAMPLES "/with-cmake/delegate"}},
        Example{"PkgConfig", {CAPFENCE_EXAMPLES "/with-pkg-config"}},
        // Without site packages, so with the standard library alone.
        Example{"Python", {"/usr/bin/python3", "-IS", CAPFENCE_CHECKOUT "/examples/delegate.py"}}),
    [](const auto& example) { return example.param.name; });

}  // namespace
}  // namespace capfence::test
