// Text on its way to the daemon, and on its way to the terminal.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>

#include "cli/flags/grants.h"
#include "cli/flags/scopes.h"
#include "cli/output/report.h"
#include "tests/unit/cli/inside.h"

namespace capfence::cli {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;

class ScopeTextTest : public testing::Test {
 protected:
  void SetUp() override {
    here = fs::canonical(testing::TempDir()) / "capfence-cli-XXXXXX";
    ASSERT_NE(mkdtemp(here.data()), nullptr);
    fs::current_path(here);
  }
  void TearDown() override {
    fs::current_path(before);
    fs::remove_all(here);
  }

  const fs::path before = fs::current_path();
  std::string here;
};

TEST_F(ScopeTextTest, APathBecomesAbsoluteAndEscaped) {
  EXPECT_EQ(ScopeText(Only(Class::kFsRead), ".").value(), here);
  EXPECT_EQ(ScopeText(Only(Class::kFsRead), "@types/a\xff/").value(), here + "/@types/a\\xff");
  EXPECT_EQ(ScopeText(Only(Class::kFsRead), "10.0.0.1").value(), here + "/10.0.0.1");
}

TEST_F(ScopeTextTest, DotDotFollowsTheFileSystem) {
  fs::create_directories("real/inner");
  fs::create_directory_symlink("real/inner", "link");
  EXPECT_EQ(ScopeText(AnyClass(), "./link/../new").value(), here + "/real/new");
  EXPECT_FALSE(ScopeText(AnyClass(), "./missing/../new"));
}

TEST_F(ScopeTextTest, SymlinksAreFollowedOnlyInsideASandbox) {
  fs::create_directory_symlink("real*", "second");
  fs::create_directory_symlink("second", "first");
  const ClassSet paths = Only(Class::kFsRead);
  EXPECT_THAT(ScopeTexts(paths, {"first/x"}).value(), ElementsAre(here + "/first/x"));
  EXPECT_THAT(ExceptionTexts(paths, {"first/x"}).value(), ElementsAre(here + "/first/x"));

  const PretendInside inside;
  const std::string real = here + "/real\\x2a/x";
  EXPECT_THAT(ScopeTexts(paths, {"first/x"}).value(), ElementsAre(real));
  EXPECT_THAT(ExpandGrants({.grants = {"fs:read=first/x"}})->grants,
              ElementsAre("fs:read=" + real));
  EXPECT_THAT(ExceptionTexts(paths, {"first/x", "**/first"}).value(),
              ElementsAre(here + "/first/x", here + "/second/x", real, "**/first"));
  fs::create_directory_symlink("loop", "loop");
  EXPECT_EQ(ScopeText(paths, "loop").error().code, Code::kBadScope);
}

TEST_F(ScopeTextTest, WhatIsNotAPathIsLeftAlone) {
  for (const char* typed : {"10.1.0.0/16:443", "[::1]", "example.com:443", "example.com.",
                            "*.example.com", "@bus", "**/.env"}) {
    EXPECT_EQ(ScopeText(AnyClass(), typed).value(), typed);
  }
  EXPECT_EQ(ScopeText(Only(Class::kNetConnect), "example.com").value(), "example.com");
}

TEST_F(ScopeTextTest, AMistakeIsNotTakenForAPath) {
  for (const char* typed : {"10.0.0.256", "10.1.2.3/8", "[::1", "example.com:0"}) {
    EXPECT_THAT(ScopeText(AnyClass(), typed).error().detail, HasSubstr("net:connect")) << typed;
  }
  EXPECT_THAT(ScopeText(AnyClass(), "./*.pem").error().detail, HasSubstr("globs"));
  fs::create_directory("*.pem");
  EXPECT_EQ(ScopeText(AnyClass(), "*.pem").value(), here + "/\\x2a.pem");
}

TEST_F(ScopeTextTest, AListIsNotTakenForOneException) {
  const auto except = [](const char* typed) {
    return ExceptionTexts(Only(Class::kFsRead), {typed});
  };
  for (const char* folder : {"keys", "a, b"}) fs::create_directory(folder);
  for (const char* typed : {"one,two", "keys other", "~/.a ~/.b", "/one:/two", ".env .env.local",
                            "one\n/two", "**/.env,*.pem", "a, b/one,two"}) {
    EXPECT_THAT(except(typed).error().detail, HasSubstr("looks like a list")) << typed;
  }
  for (const char* typed : {"a, b", "a, b/new", "new file", "**/Login Data", "**/a\\x2cb"})
    EXPECT_TRUE(except(typed)) << typed;
}

TEST_F(ScopeTextTest, WhatIsReadOnlyInAWritableTreeIsCheckedAsAnExceptionIs) {
  for (const char* typed : {"{docs,src}", "$PWD/docs", "docs,src", "doc[s]"}) {
    EXPECT_TRUE(ReadOnlyTexts({typed}, {"/elsewhere"})) << typed;
    EXPECT_EQ(ReadOnlyTexts({typed}, {here}).error().code, Code::kBadScope) << typed;
  }
  EXPECT_THAT(ReadOnlyTexts({"docs", "notes*"}, {here}).value(),
              ElementsAre(here + "/docs", here + "/notes*"));
}

TEST_F(ScopeTextTest, WhereAnAddressCouldBeMeantARelativePathMustExistOrSaySo) {
  for (const char* typed : {"example.com", "localhost", "secrets"}) {
    EXPECT_THAT(ScopeText(AnyClass(), typed).error().detail, HasSubstr("start with ./")) << typed;
  }
  EXPECT_EQ(ScopeText(AnyClass(), "./secrets").value(), here + "/secrets");
  EXPECT_EQ(ScopeText(Only(Class::kFsRead), "secrets").value(), here + "/secrets");
  fs::create_directory("secrets");
  EXPECT_EQ(ScopeText(AnyClass(), "secrets").value(), here + "/secrets");
}

TEST(OutputTest, TablesAlignAndCannotDriveTheTerminal) {
  Table table;
  table.Add({"é", "x"});
  table.Add({"\x1b", "\n"});
  EXPECT_EQ(table.Render(), "é     x\n\\x1b  \\x0a\n");
  EXPECT_EQ(ShowDocument("a\tb\r\n\x1b\rc"), "a\tb\r\n\\x1b\\x0dc\n");
}

TEST(OutputTest, ErrorsRepeatNoTokenAndStayUtf8) {
  const std::string token = "cf1_" + std::string(60, 'Q');
  const Error error{Code::kNotFound, "no \xff " + token + " here", {{"file", token}}};
  EXPECT_EQ(ErrorLine(error), "capfence: not_found: no \\xff cf1_... here\n");
  EXPECT_EQ(JsonLine(ErrorObject(error)),
            R"({"code":"not_found","detail":"no \\xff cf1_... here","retryable":false,)"
            R"("file":"cf1_..."})"
            "\n");
}

}  // namespace
}  // namespace capfence::cli
