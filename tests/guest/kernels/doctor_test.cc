// What `doctor` and the daemon say of a kernel that lacks something. The kernel is the real one,
// seen through a mount namespace in which one of the files that describe it is another.
#include <gmock/gmock.h>

#include <filesystem>

#include "base/files.h"
#include "kernel/kernel_btf.h"
#include "tests/guest/harness/fixture.h"

namespace capfence::test {
namespace {

constexpr const char* kBtf = "/sys/kernel/btf/vmlinux";

Strings Seeing(const std::string& file, std::string_view content) {
  const std::string copy = MakeTemporaryDirectory() + "/copy";
  WriteFile(copy, content);
  return {"unshare", "--mount", "sh", "-c", R"(mount --bind "$0" "$1" && shift && exec "$@")",
          copy,      file};
}

Strings Without(const Strings& names) {
  std::string types = Checked(ReadFile(kBtf));
  for (const std::string& name : names) types.at(types.find('\0' + name + '\0') + 1) = 'X';
  return Seeing(kBtf, types);
}

// The failed checks, each as "CHECK: DETAIL: FIX".
Strings Failures(const Strings& wrapper) {
  const Finished doctor =
      Process(Concat(wrapper, {ProgramPath("capfence"), "--json", "doctor"})).Wait();
  Strings failures;
  for (const Json& check : Json::Parse(doctor.out).Objects("checks")) {
    if (check["ok"] == true) continue;
    failures.push_back(
        fmt::format("{}: {}: {}", check.Text("check"), check.Text("detail"), check.Text("fix")));
  }
  EXPECT_EQ(doctor.status != 0, !failures.empty());
  return failures;
}

std::string RefusalOfDaemon(const Strings& wrapper) {
  const Daemon never({}, Daemon::Initially::kStopped);
  const Finished finished = Process(Concat(wrapper, never.Command())).Wait();
  EXPECT_EQ(finished.status, 1);
  EXPECT_FALSE(std::filesystem::exists(never.pin_dir() + "/enter"));
  return finished.err;
}

using ::testing::ElementsAre;
using ::testing::IsEmpty;

TEST(Doctor, NamesEachBuildOptionThatIsMissing) {
  const Strings wrapper = Without({"bpf_lsm_path_unlink", "audit_seccomp"});
  EXPECT_THAT(Failures(wrapper),
              ElementsAre(HasSubstr("CONFIG_SECURITY_PATH=y"), HasSubstr("CONFIG_AUDITSYSCALL=y")));
  EXPECT_THAT(RefusalOfDaemon(wrapper), HasSubstr("CONFIG_SECURITY_PATH=y"));
}

TEST(Doctor, JudgesAKernelByWhatItHasAndNotByItsVersion) {
  const Strings older = {"setarch", "--uname-2.6"};
  ASSERT_THAT(OutputOf(Concat(older, {"uname", "-r"})), ::testing::StartsWith("2.6."));
  EXPECT_THAT(Failures(older), IsEmpty());
  EXPECT_THAT(Failures(Without({"__bpf_prog_enter_recur"})),
              ElementsAre(HasSubstr("skips a hook")));
}

TEST(Doctor, NamesTheSettingsThatStopTheHooks) {
  const Strings no_ftrace = Seeing("/proc/sys/kernel/ftrace_enabled", "0\n");
  EXPECT_THAT(Failures(no_ftrace), ElementsAre(HasSubstr("sysctl kernel.ftrace_enabled=1")));
  EXPECT_THAT(RefusalOfDaemon(no_ftrace), HasSubstr("sysctl kernel.ftrace_enabled=1"));
  EXPECT_THAT(Failures(Seeing("/sys/kernel/security/lockdown", "none integrity [confidentiality]")),
              ElementsAre(HasSubstr("lockdown=integrity")));
}

TEST(Doctor, GivesTheCommandForTheBootLoader) {
  const std::string tools = MakeTemporaryDirectory();
  std::filesystem::copy_file("/bin/true", tools + "/update-grub");
  const Strings with_grub = {"sh", "-c", R"(mount --bind "$0" /usr/sbin && exec "$@")", tools};
  EXPECT_THAT(
      Failures(Concat(Seeing("/sys/kernel/security/lsm", "capability,yama"), with_grub)),
      ElementsAre(::testing::EndsWith(
          R"(echo 'GRUB_CMDLINE_LINUX_DEFAULT="$GRUB_CMDLINE_LINUX_DEFAULT lsm=capability,yama,bpf"' )"
          ">/etc/default/grub.d/zz-capfence.cfg && update-grub")));
}

// A field that the kernel seems to lack leaves an instruction that the verifier rejects.
TEST(Doctor, AVerifierFailureIsOneLineAndAFile) {
  const std::string log = "/run/capfence-verifier.log";
  const Strings wrapper = Without({"in_execve"});
  const std::string said = RefusalOfDaemon(wrapper);
  EXPECT_THAT(Lines(said), ElementsAre(::testing::ContainsRegex(
                               "rejects cf_[a-z_]+, which is a bug in capfence; .* " + log + "$")));
  EXPECT_THAT(Checked(ReadFile(log)),
              ::testing::AllOf(HasSubstr(KernelRelease()), HasSubstr("PROG LOAD LOG")));
  EXPECT_THAT(Failures(wrapper), ElementsAre(::testing::EndsWith(log + ": ")));
}

TEST(WithoutCx16, DoctorNamesIt) {
  EXPECT_THAT(Failures({}), ElementsAre(HasSubstr("turn on the CPU feature cx16")));
}

// With no module, the kernel can't load it again.
class WithoutTcpDiag : public GuestTest {
 protected:
  void SetUp() override {
    GuestTest::SetUp();
    OutputOf({"modprobe", "--remove", "tcp_diag"});
    WriteFile(kLoader, "/bin/false");
  }
  void TearDown() override {
    WriteFile(kLoader, loader_);
    GuestTest::TearDown();
  }

 private:
  static constexpr const char* kLoader = "/proc/sys/kernel/modprobe";
  std::string loader_ = Checked(ReadFile(kLoader));
};

TEST_F(WithoutTcpDiag, DoctorAndTheProxyNameIt) {
  capfenced.Apply("[classes.'net:connect']\nallow = ['*']");
  const Strings fetch = RunOf({"--connect", "site.test"}, {"curl", "-s", "http://other.test/"});
  EXPECT_THAT(Failures({}), ElementsAre(HasSubstr("modprobe tcp_diag")));
  EXPECT_THAT(capfenced.Cli(fetch).out, HasSubstr("modprobe tcp_diag"));
  OutputOf({"modprobe", "tcp_diag"});
  EXPECT_THAT(capfenced.Cli(fetch).out, HasSubstr("no_capability"));
}

TEST(PathCaches, StatusSaysWhenTheyAreOff) {
  EXPECT_EQ(SharedDaemon().Get("/v1/status")["path_caches"], true);
  Daemon blind({"--max-sandboxes=4", "--max-scopes=512"}, Daemon::Initially::kStopped);
  const std::string setting = "/proc/sys/kernel/kptr_restrict";
  const std::string before = Checked(ReadFile(setting));
  WriteFile(setting, "2");
  blind.Start();
  WriteFile(setting, before);
  EXPECT_THAT(blind.Cli({"status"}).out, ::testing::ContainsRegex("path_caches +no\n"));
}

}  // namespace
}  // namespace capfence::test
