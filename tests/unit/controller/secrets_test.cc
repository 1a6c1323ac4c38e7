// How secrets are stored, and who comes to hold one.
#include <gmock/gmock.h>

#include "base/files.h"
#include "daemon/broker_answers.h"
#include "tests/unit/controller/native_host.h"
#include "tests/unit/graph/world.h"

namespace capfence {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::UnorderedElementsAre;

const std::string kValue = "sk-ant-api03-Zq81mXw4Rb7TkV2nLp09YdC3fG5hJ6";

struct SecretsTest : testing::Test, NativeHost {
  SecretsTest() { Must(Add({"key", {"api.test"}, {}, kValue})); }

  Result<Change> Add(const NewSecret& request) {
    return controller().secrets.Add(Operator(), request);
  }
  // As `--secret key` does. A name with a slash is made by its parent.
  Result<Change> TryCreateWithKey(const std::string& name, const Texts& grants = {},
                                  Terms terms = {}) {
    const size_t slash = name.rfind('/');
    NewSandbox request{{.terms = std::move(terms), .secrets = {"key"}}, name.substr(slash + 1)};
    for (const std::string& grant : grants) request.grants.push_back(Must(ParseGrant(grant)));
    if (slash != std::string::npos) {
      request.giver = &Named(name.substr(0, slash));
      request.epoch = request.giver->epoch;
    }
    const Requester by = request.giver != nullptr ? As(request.giver->name) : Operator();
    return controller().sandboxes.Create(by, request, {.base = false});
  }
  Texts Held(std::string_view name) const {
    Texts held;
    for (const Capability* one : graph().HeldBy(Named(name).id)) {
      for (const Scope& scope : one->scopes.allow)
        held.push_back(fmt::format("{}={}", NameOf(one->cls), FormatScope(scope)));
    }
    return held;
  }
  broker::Answer Ask(std::string_view name, SandboxId broker_family, const char* kind,
                     const char* object) {
    return AnswerQuestion(controller(), broker_family,
                          {.caller = {Named(name).id}, .kind = kind, .object = object});
  }
  std::string_view VerdictOn(std::string_view name) {
    return NameOf(static_cast<cf_reason>(Ask(name, 0, broker::kAskSecret, "key").reason));
  }
  // As the family's own broker is told it.
  broker::Credential CredentialOf(std::string_view name) {
    return Ask(name, Named(name).id, broker::kAskConnect, "api.test:443").credentials.at(0);
  }
};

TEST_F(SecretsTest, NoFileHasTheValueAndARestartKeepsIt) {
  Must(TryCreateWithKey("agent"));
  const broker::Credential before = CredentialOf("agent");
  EXPECT_EQ(before.value, kValue);
  Restart();
  EXPECT_EQ(CredentialOf("agent"), before);
  for (const auto& file : std::filesystem::recursive_directory_iterator(dir / "")) {
    if (file.is_regular_file()) {
      EXPECT_THAT(Must(ReadFile(file.path(), SIZE_MAX)), Not(HasSubstr(kValue.substr(13, 8))))
          << file;
    }
  }
  using std::filesystem::perms;
  EXPECT_EQ(std::filesystem::status(dir / "secrets.key").permissions(),
            perms::owner_read | perms::owner_write);
}

TEST_F(SecretsTest, UnderAnotherKeyItIsUnreadableUntilItIsRotated) {
  Must(TryCreateWithKey("agent"));
  std::filesystem::remove(dir / "secrets.key");
  Restart();
  EXPECT_EQ(CredentialOf("agent").value, "");
  Must(controller().secrets.Rotate(Operator(), "key", "another value"));
  Restart();
  EXPECT_EQ(CredentialOf("agent").value, "another value");
}

TEST_F(SecretsTest, WhoeverCanWriteTheStoreCannotSendItElsewhere) {
  Secret moved = *Must(graph().FindSecret("key", 0));
  EXPECT_EQ(Must(controller().state.vault.Open(moved)), kValue);
  moved.hosts = {HostScope{"evil.test", false, 443, 443}};
  EXPECT_FALSE(controller().state.vault.Open(moved));
}

TEST_F(SecretsTest, APlaceholderKeepsOnlyThePrefixAndTheLength) {
  Must(TryCreateWithKey("agent"));
  EXPECT_THAT(CredentialOf("agent").placeholder,
              testing::MatchesRegex("sk-ant-api03-capfence[0-9a-f]{22}"));
  for (const auto& [value, prefix] :
       std::vector<std::pair<const char*, const char*>>{{"sk-proj-Ab12Cd34Ef56", "sk-proj-"},
                                                        {"ghp_Ab12Cd34Ef56", "ghp_"},
                                                        {"AIzaSyAb12Cd34Ef56", "AIza"},
                                                        {"xoxb-1234-5678-Ab12", "xoxb-"},
                                                        {"my-dog-has-many-fleas", ""},
                                                        {"0123456789abcdef", ""}}) {
    EXPECT_EQ(PublicPrefixOf(value), prefix);
  }
}

TEST_F(SecretsTest, OnlyTheFamilysOwnBrokerIsToldItAndOnlyForItsHost) {
  const SandboxId agent =
      Must(TryCreateWithKey("agent", {"net:connect=*.test"})).sandboxes.front().id;
  const SandboxId other = Create("other", {"net:connect=*.test"});
  EXPECT_THAT(Ask("agent", 0, broker::kAskConnect, "api.test:443").credentials, IsEmpty());
  EXPECT_THAT(Ask("agent", other, broker::kAskConnect, "api.test:443").credentials, IsEmpty());
  EXPECT_THAT(Ask("other", other, broker::kAskConnect, "api.test:443").credentials, IsEmpty());
  for (const char* elsewhere : {"api.test:80", "x.api.test:443", "api.test"})
    EXPECT_THAT(Ask("agent", agent, broker::kAskConnect, elsewhere).credentials, IsEmpty())
        << elsewhere;
}

TEST_F(SecretsTest, ItBringsTheWayToItsHostUnlessARuleNamesThat) {
  Must(TryCreateWithKey("wide"));
  EXPECT_THAT(Held("wide"), UnorderedElementsAre("secret:use=key", "net:connect=api.test:443"));
  Must(TryCreateWithKey("narrow", {"net:http=POST https://api.test/v1"}));
  Must(TryCreateWithKey("narrow/child"));
  for (const char* name : {"narrow", "narrow/child"})
    EXPECT_THAT(Held(name),
                UnorderedElementsAre("secret:use=key", "net:http=POST https://api.test/v1"));
  Create("other", {"net:connect=api.test"});
  EXPECT_EQ(CodeOf(TryCreateWithKey("other/child")), "scope_exceeds");
}

TEST_F(SecretsTest, ARuleComesOnlyFromAWiderRule) {
  const Texts narrow = {"net:http=GET https://api.test/v1"};
  Must(TryCreateWithKey("connects"));
  EXPECT_EQ(CodeOf(TryCreateWithKey("connects/child", narrow)), "scope_exceeds");
  Must(TryCreateWithKey("rules", {"net:http=* https://api.test/"}));
  Must(TryCreateWithKey("rules/child", narrow));
  EXPECT_THAT(Held("rules/child"), UnorderedElementsAre("secret:use=key", narrow[0]));
}

TEST_F(SecretsTest, ItEndsAsAnyCapabilityDoes) {
  Must(TryCreateWithKey("agent"));
  Must(TryCreateWithKey("agent/lent", {}, {.ttl = std::chrono::minutes(10)}));
  EXPECT_LE(Ask("agent/lent", 0, broker::kAskSecret, "key").until, BootNow() + 600 * kSecond);
  EXPECT_EQ(VerdictOn("agent/lent"), NameOf(CF_ALLOWED));
  Apply("[classes.'secret:use']\nallow = ['another']\n");
  EXPECT_EQ(VerdictOn("agent/lent"), "out_of_policy");
  Apply(std::string(DefaultPolicyText()));
  EXPECT_EQ(Must(controller().secrets.Remove(Operator(), "key")).revoked.size(), 2);
  Must(Add({"key", {"api.test"}, {}, "a later value"}));
  EXPECT_EQ(VerdictOn("agent/lent"), "revoked");
  EXPECT_THAT(Ask("agent", Named("agent").id, broker::kAskConnect, "api.test:443").credentials,
              IsEmpty());
}

TEST_F(SecretsTest, LearningStandsInForNeitherItNorARule) {
  NewSandbox request{{.terms = {.except = {"* https://api.test/v1/keys"}}}, "agent"};
  request.learning = true;
  request.grants = {Must(ParseGrant("net:http=* https://api.test/v1"))};
  Must(controller().sandboxes.Create(Operator(), request, {.base = false}));
  const auto allows = [&](const char* kind, const char* object) {
    return Ask("agent", 0, kind, object).reason == CF_ALLOWED;
  };
  EXPECT_TRUE(allows(broker::kAskTunnel, "other.test:443"));
  EXPECT_TRUE(allows(broker::kAskRequest, "GET https://api.test/v1/models"));
  EXPECT_FALSE(allows(broker::kAskRequest, "GET https://api.test/v1/keys"));
  EXPECT_FALSE(allows(broker::kAskRequest, "GET https://api.test/v2"));
  EXPECT_FALSE(allows(broker::kAskTunnel, "api.test:443"));
  EXPECT_FALSE(allows(broker::kAskSecret, "key"));
}

TEST_F(SecretsTest, BadInputChangesNothingAndIsNotQuoted) {
  const Fence fence = graph().fence();
  for (const auto& [request, cause] : std::vector<std::pair<NewSecret, const char*>>{
           {{"key", {"api.test"}, {}, kValue}, "rotate it"},
           {{"new", {}, {}, kValue}, "1 to 16 hosts"},
           {{"new", {"https://api.test"}, {}, kValue}, "no scheme or path"},
           {{"new", {"10.0.0.1"}, {}, kValue}, "not an address"},
           {{"new", {"*"}, {}, kValue}, "every host"},
           {{"new", {"api.test"}, "KEY=" + kValue, kValue}, "a variable's name"},
           {{"new", {"api.test"}, {}, kValue + "\r\nX: y"}, "one line"}}) {
    EXPECT_THAT(DetailOf(Add(request)), testing::AllOf(HasSubstr(cause), Not(HasSubstr(kValue))));
  }
  EXPECT_EQ(graph().fence(), fence);
  Create("agent");
  const auto mint = [&](const char* scope) {
    return CodeOf(
        controller().capabilities.Mint(Operator(), "agent", Class::kSecretUse, {scope}, {}));
  };
  EXPECT_THAT((Texts{mint("*"), mint("absent"), mint("key")}),
              ElementsAre("bad_scope", "not_found", "ok"));
}

}  // namespace
}  // namespace capfence
