#include <gmock/gmock.h>

#include "base/files.h"
#include "controller/denials/advice_text.h"
#include "tests/unit/controller/native_host.h"
#include "tests/unit/graph/world.h"

namespace capfence {
namespace {

using ::testing::HasSubstr;

struct Advising : ::testing::Test, World {
  Advising() { Create("top"); }

  Remedy RemedyFor(std::string_view name, const RecentDenial& denial) const {
    return Advise(graph, host.controller().host_names, Principal::Daemon(), Named(name), denial,
                  7440, now);
  }
  AdviceText TextFor(std::string_view name, const RecentDenial& denial) const {
    return WordAdvice(Named(name), denial, RemedyFor(name, denial));
  }

  NativeHost host;  // Only for its host names.
};

TEST_F(Advising, TheParentApprovesWhatItCouldDelegateAndTheOperatorTheRest) {
  const CapabilityId held = Mint("top", Class::kNetConnect, {"10.0.0.0/8"});
  Must(TryCreateChild("top", "child"));
  RecentDenial denial{"net:connect", "10.0.0.1:80", CF_NO_CAPABILITY};
  const Remedy remedy = RemedyFor("top/child", denial);
  EXPECT_EQ(remedy.approver, Approver::kParent);
  ASSERT_EQ(remedy.grants.size(), 1);
  EXPECT_EQ(remedy.grants.front().source, held);
  EXPECT_EQ(TextFor("top/child", denial).command,
            fmt::format("capfence cap delegate {} --to top/child --scope 10.0.0.1:80",
                        FormatCapabilityId(held)));

  denial.object = "11.0.0.1:80";
  const AdviceText text = TextFor("top/child", denial);
  EXPECT_EQ(text.run_by, "operator");
  EXPECT_EQ(text.command, "sudo capfence cap mint top/child net:connect 11.0.0.1:80");
  EXPECT_EQ(text.flags, "--grant net:connect=11.0.0.1:80");
}

TEST_F(Advising, ItSuggestsANameAndNeverTheAddressThatTheNameHas) {
  Must(ReplaceFile(host.dir / "hosts", "11.0.0.5 api.test\n", 0644));
  host.controller().host_names.ReadHostsFile(host.dir / "hosts");
  const auto command = [&](const char* cls, const char* object) {
    return TextFor("top", {cls, object, CF_NO_CAPABILITY}).command;
  };
  EXPECT_EQ(command("net:connect", "11.0.0.5:80"),
            "sudo capfence cap mint top net:connect api.test:80");
  EXPECT_EQ(command("net:connect", "other.test"),
            "sudo capfence cap mint top net:connect other.test");
  EXPECT_EQ(command("net:http", "GET https://api.test/a"),
            "sudo capfence cap mint top net:http 'GET https://api.test/a'");
  EXPECT_EQ(command("net:http", "GET https://api.test/a/.."), "");
  EXPECT_EQ(RemedyFor("top", {"secret:use", "gone", CF_REVOKED}).kind, Remedy::Kind::kAddSecret);
}

TEST_F(Advising, NorTheNameServerThatTheBrokerStandsInFor) {
  for (const char* object : {"10.0.0.2:53", "127.0.0.1:7440"}) {
    const RecentDenial denial{.cls = "net:connect",
                              .object = object,
                              .reason = CF_NO_CAPABILITY,
                              .kind = CF_OBJECT_ENDPOINT};
    EXPECT_TRUE(RemedyFor("top", denial).retry);
    EXPECT_EQ(TextFor("top", denial).command, "");
  }
}

TEST_F(Advising, ARuleThatHasEndedIsSuggestedAgain) {
  RecentDenial denial{"net:http", "api.test:443", CF_REVOKED};
  denial.capability = Mint("top", Class::kNetHttp, {"GET https://api.test/v1"});
  Revoke(denial.capability);
  EXPECT_EQ(TextFor("top", denial).command,
            "sudo capfence cap mint top net:http 'GET https://api.test/v1'");
}

TEST_F(Advising, ItIsTheSuspendedAncestorThatMustBeResumed) {
  Must(TryCreateChild("top", "child"));
  Suspend("top");
  EXPECT_EQ(TextFor("top/child", {"net:connect", "10.0.0.1:80", CF_SUSPENDED}).command,
            "sudo capfence sandbox resume top");
}

TEST_F(Advising, ThePolicyIsNamedOnlyForACallThatItCouldAllow) {
  const auto kind = [&](const char* call) {
    return RemedyFor("top", {"syscall", call, CF_SYSCALL_NOT_ALLOWED}).kind;
  };
  EXPECT_EQ(kind("keyctl"), Remedy::Kind::kAllowSyscall);
  EXPECT_EQ(kind("file_setattr"), Remedy::Kind::kNone);
  for (const char* call : {"unshare", "clone"})
    EXPECT_EQ(kind(call), Remedy::Kind::kAllowNamespaces) << call;
}

TEST_F(Advising, ALimitIsNamedByWhatWasRefused) {
  const std::vector<std::tuple<std::optional<cf_object_kind>, std::string, std::string>> table = {
      {CF_OBJECT_FORK, "fork", "raise `--max-tasks`"},
      {CF_OBJECT_IPC, "System V object 0", "share of ptys and System V objects"},
      {CF_OBJECT_PATH, "/dev/ptmx", "share of ptys and System V objects"},
      {CF_OBJECT_PATH, "/srv/file", "too deep"},
      {CF_OBJECT_WATCHES, "inotify watches", "watched file"},
      {std::nullopt, "the proxy", "connections"}};
  for (const auto& [kind, object, words] : table) {
    const RecentDenial denial{
        .cls = "isolation", .object = object, .reason = CF_LIMIT, .kind = kind};
    EXPECT_TRUE(RemedyFor("top", denial).retry);
    EXPECT_THAT(TextFor("top", denial).explanation, HasSubstr(words));
    EXPECT_EQ(TextFor("top", denial).command, "");
  }
}

}  // namespace
}  // namespace capfence
