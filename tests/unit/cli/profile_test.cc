#include "cli/profiles/learn.h"

#include <gtest/gtest.h>

#include "policy/parser.h"
#include "policy/scope.h"
#include "tests/unit/policy/helpers.h"

namespace capfence::cli {
namespace {

// Each use is CLASS=OBJECT. A name with "new" or "gone" in it has that age.
Texts Learn(const Texts& texts) {
  Uses uses;
  for (const std::string& text : texts) {
    const size_t equals = text.find('=');
    const std::optional<Grant> grant = GrantFor(text.substr(0, equals), text.substr(equals + 1));
    if (grant) uses.emplace(grant->cls, grant->scope);
  }
  const auto age_of = [](const std::string& path) {
    if (path.find("gone") != std::string::npos) return Age::kGone;
    return path.find("new") != std::string::npos ? Age::kNew : Age::kOlder;
  };
  Texts grants;
  for (const Grant& grant : Generalise(uses, {age_of, {40000, 50000}}))
    grants.push_back(FormatGrant(grant));
  return grants;
}

TEST(Profile, WhatTheCommandMadeIsGrantedByItsFolder) {
  EXPECT_EQ(Learn({"fs:write=/srv/app/new/a", "fs:write=/srv/app/log", "fs:write=/tmp/new"}),
            Texts({"fs:write=/srv/app", "fs:write=/tmp"}));
  EXPECT_EQ(Learn({"fs:write=/srv/app/log"}), Texts({"fs:write=/srv/app/log"}));
}

TEST(Profile, AHomeIsGrantedOnlyIfNothingLessWillDoAndTheRootNever) {
  EXPECT_EQ(Learn({"fs:write=/home/u/.new/a", "fs:write=/gone/a"}),
            Texts({"fs:write=/gone", "fs:write=/home/u/.new"}));
  EXPECT_EQ(Learn({"fs:write=/home/u/gone"}), Texts({"fs:write=/home/u"}));
}

TEST(Profile, ManyFilesBecomeTheirFolderUnlessThatIsWide) {
  Texts spread;
  Texts in_etc;
  for (const char name : std::string("abcdefg")) {
    spread.push_back(fmt::format("fs:read=/home/u/app/src/{}/file", name));
    in_etc.push_back(fmt::format("fs:read=/etc/{}", name));
  }
  EXPECT_EQ(Learn(spread), Texts({"fs:read=/home/u/app/src"}));
  EXPECT_EQ(Learn(in_etc), in_etc);
  for (std::string& use : in_etc) use.replace(use.find("/etc"), 4, "/home/u/.config");
  EXPECT_EQ(Learn(in_etc), in_etc);
}

TEST(Profile, OnlyThePortOfItsOwnServerIsWidened) {
  EXPECT_EQ(
      Learn({"net:bind=127.0.0.1:41000", "net:connect=127.0.0.1:41000",
             "net:connect=10.0.0.1:42000", "net:connect=10.0.0.2:0", "net:raw=tun or tap device",
             "fs:exec=memfd"}),
      Texts({"net:connect=10.0.0.1:42000", "net:connect=10.0.0.2",
             "net:connect=127.0.0.1:40000-50000", "net:bind=127.0.0.1:40000-50000", "net:raw"}));
}

TEST(Profile, AnyNameSurvivesThePolicyFile) {
  const std::vector<Grant> grants = {{Class::kFsRead, PathScope{"/a\"b\n\x7f\xff\\x41*/c "}},
                                     {Class::kUnixConnect, AbstractScope{false, "*"}}};
  const std::string text = std::string(DefaultPolicyText()) + ProfileText("v1.2", grants);
  EXPECT_TRUE(Must(ParsePolicy(text)).profiles.at("v1.2") == grants);
}

}  // namespace
}  // namespace capfence::cli
