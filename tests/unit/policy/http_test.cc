// The scopes of net:http, and the paths that servers read in more than one way.
#include <gmock/gmock.h>

#include "policy/scope_text.h"
#include "tests/unit/policy/helpers.h"

namespace capfence {
namespace {

constexpr Class kHttp = Class::kNetHttp;

bool Allows(const ScopeSet& set, const std::string& path) {
  return Contains(set, Must(ParseHttpRequest("GET https://a.test" + path)));
}

TEST(HttpScopes, HaveOneSpelling) {
  for (const auto& [text, written] : std::vector<std::pair<const char*, const char*>>{
           {"get  HTTPS://A.Test.:443", "GET https://a.test/"},
           {"* https://*.a.test:8443/x/", "* https://*.a.test:8443/x"},
           {"PUT https://a.test:*/%7eme/%c3%a9/é", "PUT https://a.test:*/~me/%C3%A9/%C3%A9"},
           {"*", "*"}}) {
    EXPECT_EQ(FormatScope(Must(ParseScope(kHttp, text, Use::kAllow))), written);
  }
}

TEST(HttpScopes, AMistakeIsNamed) {
  for (const auto& [text, cause] : std::vector<std::pair<std::string, const char*>>{
           {"https://a.test/", "write a method and a URL"},
           {"GET,PUT https://a.test/", "one method"},
           {"DELTE https://a.test/", "DELTE is no method"},
           {"GET https://a.test/{owner}", "the name itself"},
           {"GET http://a.test/", "must start with https://"},
           {"GET https://10.0.0.1/", "not an address"},
           {"GET https://me@a.test/", "user name"},
           {"GET https://a.test:1-2/", "one port"},
           {"GET https://a.test/x?y", "query"},
           {"GET https://a.test/x/*", "covers all beneath it"},
           {"GET https://a.test/x/%2e./y", "has .."},
           {"GET https://a.test/%zz", "two hex digits"},
           {"GET https://a.test/" + std::string(1024, 'x'), "the most is 1024"}}) {
    EXPECT_THAT(DetailOf(ParseScope(kHttp, text, Use::kAllow)), ::testing::HasSubstr(cause))
        << text;
  }
}

TEST(HttpRules, OneAllowsOnlyWhatEveryServerFindsBeneathIt) {
  const ScopeSet set = SetOf(kHttp, {"GET https://a.test/repos/me"});
  for (const char* path : {"/repos/me", "/repos/me/", "/repos/%6De/x", "/repos/me//x",
                           "/repos/me/a%2Fb", "/repos/me/a..b"})
    EXPECT_TRUE(Allows(set, path)) << path;
  for (const char* path :
       {"/repos", "/repos/men", "/repos/me.git", "/repos/Me", "/repos%2Fme", "/repos/me%2Fx",
        "//repos/me", "/repos//me", "/repos/me;x", "/repos/me/..", "/repos/me/%2e%2E/you",
        "/repos/me/%252e%252e/you", "/repos/me/..%2Fyou", "/repos/me/..\\you", "/repos/me/..;/you",
        "/repos/me/.%09./you", "/repos/me/%c0%ae%c0%ae/you", "/repos/me/..%20/you",
        "/repos/me/..%00/you"}) {
    EXPECT_FALSE(Allows(set, path)) << path;
  }
}

TEST(HttpRules, AnExclusionStopsWhatAnyServerFindsBeneathIt) {
  const ScopeSet set = SetOf(kHttp, {"* https://a.test"}, {"* https://a.test/admin"});
  for (const char* path : {"/", "/administrators", "/x/admin"})
    EXPECT_TRUE(Allows(set, path)) << path;
  for (const char* path :
       {"/admin", "/ADMIN/x", "//admin", "/./admin", "/%61dmin", "/%2561dmin", "/admin;x",
        "/admin.", "/%2Fadmin", "/\\admin", "/x/../admin", "/admin%3Fx", "/;x/admin"}) {
    EXPECT_FALSE(Allows(set, path)) << path;
  }
}

}  // namespace
}  // namespace capfence
