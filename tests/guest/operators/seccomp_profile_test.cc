// A policy that starts from the seccomp profile of Debian's Podman.
#include <linux/keyctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "policy/seccomp_profile.h"
#include "tests/guest/harness/fixture.h"

namespace capfence::test {
namespace {

using ImportedProfile = GuestTest;

long FindKeyring() {
  return syscall(SYS_keyctl, KEYCTL_GET_KEYRING_ID, KEY_SPEC_THREAD_KEYRING, 1);
}
long SetHomeNode() { return syscall(SYS_set_mempolicy_home_node, 0, 0, 0, 0); }

TEST_F(ImportedProfile, IsEnforcedFromTheEpochsTextAlone) {
  const std::string folder = MakeTemporaryDirectory();
  const std::string link = folder + "/podman.json";
  Checked(symlink("/usr/share/containers/seccomp.json", link.c_str()), "link to the profile");
  const std::string rules = "syscalls.from = 'podman.json'";
  WriteFile(folder + "/policy.toml", PolicyWith(rules));
  EXPECT_EQ(capfenced.TryApply(rules).Code(), "bad_policy");
  {
    Puppet before = Start("before");
    EXPECT_EQ(before.Try(FindKeyring), Filtered("keyctl"));
    EXPECT_EQ(before.Try(SetHomeNode), kAllowed);
  }
  capfenced.Act("destroy", "before");

  const Finished applied = capfenced.Cli({"policy", "apply", folder + "/policy.toml", "--json"});
  ASSERT_EQ(applied.status, 0) << applied.out << applied.err;
  EXPECT_TRUE(Json::Parse(applied.out).Has("epoch"));
  EXPECT_THAT(applied.err, HasSubstr("since the profile allows only some: personality"));
  Checked(unlink(link.c_str()), "remove the link");
  capfenced.Stop();
  capfenced.Start();

  Puppet after = Start("after");
  EXPECT_EQ(after.Try(FindKeyring), kAllowed);
  EXPECT_EQ(after.Try(SetHomeNode), Filtered("set_mempolicy_home_node"));
  EXPECT_EQ(capfenced.Cli(RunOf({}, {"sh", "-c", "echo forked | cat"})).out, "forked\n");

  WriteFile(folder + "/shown.toml", capfenced.Cli({"policy", "show"}).out);
  EXPECT_THAT(capfenced.Cli({"policy", "diff", folder + "/shown.toml"}).out,
              HasSubstr("No change"));
}

TEST_F(ImportedProfile, SeesThePrivilegesThatASandboxReallyKeeps) {
  uint64_t assumed = 0;
  for (const auto& privilege : KeptPrivileges()) assumed |= uint64_t{1} << privilege.second;
  const auto bounding_set = [] {
    long bits = 0;
    for (int i = 0; i < 63; ++i) bits |= long{prctl(PR_CAPBSET_READ, i) == 1} << i;
    return bits;
  };
  EXPECT_EQ(Start("agent").Call(bounding_set), assumed);
}

}  // namespace
}  // namespace capfence::test
