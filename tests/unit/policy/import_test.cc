// From a policy that names a seccomp profile, through the text that is published, to the filter.
#include <gmock/gmock.h>
#include <sched.h>
#include <sys/syscall.h>

#include <boost/json/parse.hpp>

#include "base/files.h"
#include "policy/imports.h"
#include "policy/parser.h"
#include "tests/unit/policy/interpreter.h"

namespace capfence {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

// From Debian's golang-github-containers-common.
const std::string kPodmanPath = "/usr/share/containers/seccomp.json";

Result<WholePolicy> TryImport(const std::string& profile,
                              std::string_view policy = "syscalls.from = 'p.json'") {
  return ResolveImports(policy, {.kernel = {6, 1}, .read = [&](const std::string& path) {
                                   return path == "p.json" ? profile : ReadFile(path);
                                 }});
}

std::string ProfileOf(std::string_view otherwise, std::string_view rules) {
  return fmt::format(R"({{"defaultAction": "SCMP_ACT_{}", "syscalls": [{}]}})", otherwise, rules);
}

std::string RuleOf(std::string_view name, std::string_view action, std::string_view more = "") {
  return fmt::format(R"({{"names": ["{}"], "action": "SCMP_ACT_{}"{}{}}})", name, action,
                     more.empty() ? "" : ", ", more);
}

std::string Masked(uint64_t mask, uint64_t value, int index = 0) {
  return fmt::format(
      R"("args": [{{"index": {}, "value": {}, "valueTwo": {}, "op": "SCMP_CMP_MASKED_EQ"}}])",
      index, mask, value);
}

// As the daemon does it: from the text alone.
Filter FilterOf(const WholePolicy& whole) { return Filter(Must(ParsePolicy(whole.text)).syscalls); }

uint32_t VerdictOn(int number, std::string_view otherwise, std::string_view rules) {
  return FilterOf(Must(TryImport(ProfileOf(otherwise, rules)))).Run(number);
}

auto HasNote(const std::string& cause, const std::string& name) {
  return Contains(AllOf(HasSubstr(cause), HasSubstr(name)));
}

TEST(ImportTest, PodmansProfileDecidesAllThatTheDesignLeavesToIt) {
  const WholePolicy whole = Must(TryImport(Must(ReadFile(kPodmanPath))));
  Filter filter = FilterOf(whole);
  for (const int number :
       {SYS_futex, SYS_clone, SYS_keyctl, SYS_arch_prctl, SYS_modify_ldt, SYS_socket}) {
    EXPECT_EQ(filter.Run(number), kAllow) << SyscallName(number);
  }
  for (const int number : {SYS_vmsplice, SYS_kcmp, SYS_chroot, SYS_bpf, SYS_add_key, SYS_mount,
                           SYS_setns, SYS_personality}) {
    EXPECT_EQ(filter.Run(number), kEperm) << SyscallName(number);
  }
  EXPECT_EQ(filter.Run(SYS_clone, CLONE_NEWUSER), kEperm);
  EXPECT_EQ(filter.Run(SYS_clone3), kEnosys);
  EXPECT_EQ(filter.Run(SYS_getpid, 0, AUDIT_ARCH_I386), kEnosys);

  EXPECT_THAT(whole.notes,
              AllOf(HasNote("pass every filter", "socket"), HasNote("beyond the", "keyctl"),
                    HasNote("whatever the arguments", "personality"), HasNote("isolation", "mount"),
                    HasNote("always fail", "clone3"), HasNote("namespace", "clone, unshare"),
                    HasNote("instead of the profile's errno", "set_mempolicy_home_node"),
                    Not(HasNote("", "chown32"))));
}

TEST(ImportTest, NoCallPassesBeyondPodmansProfileUntold) {
  const std::string text = Must(ReadFile(kPodmanPath));
  const boost::json::value profile = boost::json::parse(text);
  SyscallSet plainly_allowed = {"arch_prctl", "modify_ldt"};  // For amd64.
  for (const auto& rule : profile.at("syscalls").as_array()) {
    const auto* conditions = rule.at("args").if_array();
    if (rule.at("action") != "SCMP_ACT_ALLOW" || !rule.at("includes").as_object().empty() ||
        (conditions != nullptr && !conditions->empty())) {
      continue;
    }
    for (const auto& name : rule.at("names").as_array()) plainly_allowed.emplace(name.as_string());
  }
  const WholePolicy whole = Must(TryImport(text));
  Filter filter = FilterOf(whole);
  for (const auto& [name, number] : KnownSyscalls()) {
    if (filter.Run(number) == kAllow && !plainly_allowed.contains(name)) {
      EXPECT_THAT(whole.notes, HasNote("pass every filter", name));
    } else if (filter.Run(number) != kAllow && plainly_allowed.contains(name)) {
      EXPECT_THAT(whole.notes, HasNote("allowed by the profile, but", name));
    }
  }
}

TEST(ImportTest, NewerCallsOnMountsAndTheRootAreRefusedLikeTheOlder) {
  const WholePolicy whole = Must(TryImport(ProfileOf("ALLOW", "")));
  Filter filter = FilterOf(whole);
  for (const char* name : {"open_tree_attr", "fchroot"}) {
    EXPECT_EQ(filter.Run(KnownSyscalls().at(name)), kEnosys) << name;
    EXPECT_THAT(whole.notes, HasNote("refused for isolation", name));
  }
}

TEST(ImportTest, IncludesNeedEveryTestAndExcludesAnyOne) {
  struct Row {
    std::string tests;
    bool all_hold;
    bool any_holds;
  };
  const std::vector<Row> rows = {
      {R"({})", true, false},
      {R"(null)", true, false},
      {R"({"arches": ["arm64", "amd64"]})", true, true},
      {R"({"arches": ["x86", "x32"]})", false, false},
      {R"({"caps": ["CAP_CHOWN", "CAP_NET_RAW"]})", true, true},
      {R"({"caps": ["CAP_CHOWN", "CAP_SYS_ADMIN"]})", false, true},
      {R"({"caps": ["CAP_SYS_CHROOT"]})", false, false},
      {R"({"minKernel": "4.14"})", true, true},
      {R"({"minKernel": "6.1"})", true, true},
      {R"({"minKernel": "6.10"})", false, false},
      {R"({"minKernel": "6.2", "arches": ["amd64"]})", false, true},
  };
  for (const auto& [tests, all_hold, any_holds] : rows) {
    SCOPED_TRACE(tests);
    EXPECT_EQ(VerdictOn(SYS_ptrace, "ERRNO", RuleOf("ptrace", "ALLOW", "\"includes\": " + tests)),
              all_hold ? kAllow : kEperm);
    EXPECT_EQ(VerdictOn(SYS_ptrace, "ALLOW", RuleOf("ptrace", "ERRNO", "\"excludes\": " + tests)),
              any_holds ? kAllow : kEperm);
  }
}

TEST(ImportTest, NoActionKillsOrSignals) {
  for (const char* action : {"KILL", "KILL_PROCESS", "KILL_THREAD", "TRAP", "TRACE", "NOTIFY"}) {
    SCOPED_TRACE(action);
    const WholePolicy named = Must(TryImport(ProfileOf("LOG", RuleOf("ptrace", action))));
    EXPECT_EQ(FilterOf(named).Run(SYS_ptrace), kEperm);
    EXPECT_EQ(FilterOf(named).Run(SYS_getpid), kAllow);
    EXPECT_THAT(named.notes, HasNote("would kill", "ptrace"));
    const WholePolicy unnamed = Must(TryImport(ProfileOf(action, "")));
    EXPECT_EQ(FilterOf(unnamed).Run(SYS_getpid), kEperm);
    EXPECT_THAT(unnamed.notes, HasNote("would kill", "all that it does not name"));
  }
}

TEST(ImportTest, ACallThatSomeArgumentsMakeRefusedIsRefused) {
  const std::string some = Masked(1, 1);
  for (const std::string& profile :
       {ProfileOf("ERRNO", RuleOf("prctl", "ALLOW", some)),
        ProfileOf("ALLOW", RuleOf("prctl", "ERRNO", some)),
        ProfileOf("ERRNO", RuleOf("prctl", "ALLOW") + "," + RuleOf("prctl", "KILL", some))}) {
    const WholePolicy whole = Must(TryImport(profile));
    for (const uint64_t argument : {0, 1}) {
      EXPECT_EQ(FilterOf(whole).Run(SYS_prctl, argument), kEperm) << profile;
    }
    EXPECT_THAT(whole.notes, HasNote("whatever the arguments", "prctl"));
  }
}

TEST(ImportTest, CloneStaysIfTheProfileOnlyKeepsItFromNamespaces) {
  constexpr uint64_t kDockersMask = 0x7e020000;
  const auto allowed_if = [](const std::string& condition) {
    return VerdictOn(SYS_clone, "ERRNO", RuleOf("clone", "ALLOW", condition));
  };
  const auto refused_if = [](const std::string& condition) {
    return VerdictOn(SYS_clone, "ALLOW", RuleOf("clone", "ERRNO", condition));
  };
  EXPECT_EQ(allowed_if(Masked(kDockersMask, 0)), kAllow);
  EXPECT_EQ(allowed_if(Masked(kDockersMask | CLONE_VM, 0)), kEperm);
  EXPECT_EQ(allowed_if(Masked(kDockersMask, 0, 1)), kEperm);
  EXPECT_EQ(allowed_if(Masked(kDockersMask, CLONE_NEWNS)), kEperm);
  EXPECT_EQ(refused_if(Masked(CLONE_NEWUSER, CLONE_NEWUSER)), kAllow);
  EXPECT_EQ(refused_if(Masked(CLONE_VM, CLONE_VM)), kEperm);
  EXPECT_EQ(refused_if(Masked(CLONE_NEWUSER, 0)), kEperm);
}

TEST(ImportTest, TheDesignOverridesAProfileAndSaysSo) {
  const WholePolicy whole = Must(
      TryImport(ProfileOf("ALLOW", RuleOf("connect", "ERRNO") + "," + RuleOf("exit", "KILL"))));
  Filter filter = FilterOf(whole);
  EXPECT_EQ(filter.Run(SYS_connect), kAllow);
  EXPECT_EQ(filter.Run(SYS_exit), kAllow);
  EXPECT_EQ(filter.Run(SYS_io_uring_setup), kEnosys);
  EXPECT_EQ(filter.Run(SYS_bpf), kEperm);
  EXPECT_THAT(whole.notes,
              AllOf(HasNote("pass every filter", ": connect, exit"),
                    HasNote("always fail", "io_uring_setup"), HasNote("isolation", "bpf")));
}

TEST(ImportTest, UnknownNamesAreReportedAndStayText) {
  const WholePolicy whole = Must(TryImport(ProfileOf(
      "ERRNO", R"({"name": "ptarce", "names": ["a\n[classes.'net:raw']", "keyctl\u0000", "stat64"],
                   "action": "SCMP_ACT_ALLOW"})")));
  EXPECT_THAT(whole.notes,
              AllOf(HasNote("unknown to capfence", "\"ptarce\""),
                    HasNote("unknown to capfence", "keyctl\\x00"), Not(HasNote("", "stat64"))));
  EXPECT_FALSE(Must(ParsePolicy(whole.text)).base[Class::kNetRaw].allowed);
  EXPECT_EQ(FilterOf(whole).Run(SYS_keyctl), kEperm);
}

TEST(ImportTest, AllowAndDenyChangeTheImportedList) {
  const WholePolicy whole = Must(TryImport(
      "", fmt::format("[syscalls]\nfrom = '{}'\nallow = ['personality']\ndeny = ['keyctl']",
                      kPodmanPath)));
  EXPECT_EQ(FilterOf(whole).Run(SYS_personality), kAllow);
  EXPECT_EQ(FilterOf(whole).Run(SYS_keyctl), kEperm);
  EXPECT_THAT(whole.notes, AllOf(Not(HasNote("", "personality")), Not(HasNote("", "keyctl"))));
}

TEST(ImportTest, OnlyTheNameIsReplacedHoweverItIsWritten) {
  const std::string profile = "\ufeff" + ProfileOf("ERRNO", RuleOf("keyctl", "ALLOW"));
  const std::vector<std::array<std::string, 3>> rows = {
      {"\ufeffsyscalls.from=", "'p.json'", ""},
      {"# from = 'p.json'\r\n\r\n[syscalls]\r\n\tfrom\t= ", R"("p\u002ejson")", " # é\r\n"},
      {"[syscalls]\n'from' = ", "'''p.json'''", "\n[classes.'net:raw']"},
      {"syscalls = {deny = ['bpf'], from = ", "\"p.json\"", "}\n# The end"},
      {"syscalls = {allow = ['é韭'], from = ", "'p.json'", "}"},
  };
  for (const auto& [before, name, after] : rows) {
    const std::string text =
        Must(TryImport(profile, fmt::format("{}{}{}", before, name, after))).text;
    EXPECT_THAT(text, AllOf(StartsWith(before + "[\"accept\", "), HasSubstr("\"keyctl\""),
                            HasSubstr("\"writev\"]" + after + "\n# syscalls.from was imported")));
    EXPECT_EQ(Must(TryImport("", text)).text, text);
  }
}

TEST(ImportTest, AListAlwaysHasTheCallsThatPassEveryFilter) {
  const SyscallSet calls = Must(ParsePolicy("syscalls.from = ['brk']")).syscalls;
  for (const std::string& name : BuiltInSyscalls()) {
    EXPECT_EQ(calls.contains(name), name == "brk" || IsAlwaysAllowed(name)) << name;
  }
}

TEST(ImportTest, ABadProfileGetsThePolicysLineAndTheCause) {
  const auto with = [](std::string_view more) {
    return ProfileOf("ERRNO", RuleOf("brk", "ALLOW") + "," + RuleOf("prctl", "ALLOW", more));
  };
  const std::vector<std::pair<std::string, std::string>> rows = {
      {"", "bad JSON: incomplete JSON"},
      {std::string(100'000, '['), "bad JSON: too deep"},
      {"[]", "expected a JSON object"},
      {"{}", R"("defaultAction" is missing)"},
      {ProfileOf("PERMIT", ""), R"(unknown action "SCMP_ACT_PERMIT")"},
      {with(R"("Args": [])"), R"(syscalls[1]: unknown key "Args"; did you mean "args"?)"},
      {with(R"("args": {})"), R"("args" must be an array)"},
      {with(R"("args": [{"op": "=="}])"), R"(unknown op "==")"},
      {with(R"("args": [{"value": -1}])"), R"("value" must be a whole number)"},
      {with(R"("includes": {"cap": []})"), R"(did you mean "caps"?)"},
      {with(R"("includes": {"caps": [7]})"), R"("caps" must hold only strings)"},
      {with(R"("excludes": {"minKernel": 4.8})"), R"("minKernel" must be a string)"},
      {with(R"("excludes": {"minKernel": "4"})"), "not a kernel version, such as 4.8"},
  };
  for (const auto& [profile, cause] : rows) {
    EXPECT_THAT(DetailOf(TryImport(profile, "[syscalls]\nfrom = 'p.json'")),
                AllOf(StartsWith("policy:2: seccomp profile \"p.json\": "), EndsWith(cause)));
  }
  EXPECT_THAT(DetailOf(TryImport("", "syscalls.from = '/no/such'")), HasSubstr("No such file"));
  EXPECT_THAT(DetailOf(TryImport("", "syscalls.from = ''")), HasSubstr("not the name of a file"));
}

}  // namespace
}  // namespace capfence
