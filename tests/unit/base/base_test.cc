#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "base/clock.h"
#include "base/encoding.h"
#include "base/text.h"

namespace capfence {
namespace {

using std::chrono::milliseconds;
using std::chrono::minutes;

TEST(Text, AShellWordIsQuotedOnlyAsFarAsItNeeds) {
  EXPECT_EQ(ShellWord("fs:read=/srv/a.txt"), "fs:read=/srv/a.txt");
  EXPECT_EQ(ShellWord("[::1]:80 $(x)"), "'[::1]:80 $(x)'");
  EXPECT_EQ(ShellWord("a'b\n\\\xff"), R"($'a\x27b\x0a\x5c\xff')");
  EXPECT_EQ(ShellWord(""), "''");
}

TEST(Text, OrdinaryNamesAreUnchanged) {
  EXPECT_EQ(Escape("/srv/caf\xc3\xa9 a\\b\n"), "/srv/caf\xc3\xa9 a\\b\n");
}

TEST(Text, EscapesWhatIsNotUtf8OrLooksEscaped) {
  EXPECT_EQ(Escape("a\xff"), "a\\xff");
  EXPECT_EQ(Escape("\xc0\xaf"), "\\xc0\\xaf");
  EXPECT_EQ(Escape("\xed\xa0\x80"), "\\xed\\xa0\\x80");
  EXPECT_EQ(Escape("\\x41"), "\\x5cx41");
}

TEST(Text, PrintableCannotDriveATerminal) {
  EXPECT_EQ(Printable("a\n\x1b[2J\xc2\x9b"), "a\\x0a\\x1b[2J\\xc2\\x9b");
}

RC_GTEST_PROP(Text, EveryNameSurvivesBothEscapes, ()) {
  const auto name = *rc::gen::container<std::string>(
      rc::gen::oneOf(rc::gen::elementOf(std::string("\\x5c")), rc::gen::arbitrary<char>()));
  RC_ASSERT(Unescape(Escape(name)) == name);
  RC_ASSERT(Unescape(Printable(Escape(name))) == name);
}

TEST(Base64Url, MatchesRfc4648) {
  EXPECT_EQ(EncodeBase64Url("foob"), "Zm9vYg");
  EXPECT_EQ(EncodeBase64Url("\xfb\xff"), "-_8");
}

TEST(Base64Url, RefusesSecondSpellings) {
  for (const char* text : {"Zm9vYh", "Zm9vYg==", "Zm9v Yg", "Zm9vA", "+/8"}) {
    EXPECT_EQ(DecodeBase64Url(text), std::nullopt) << text;
  }
}

RC_GTEST_PROP(Base64Url, RoundTrips, (const std::string& bytes)) {
  RC_ASSERT(DecodeBase64Url(EncodeBase64Url(bytes)).value() == bytes);
}

TEST(RedactTokens, HidesEveryTokenAndNothingElse) {
  const std::string token = "cf1_" + std::string(40, 'Q') + "-_9";
  EXPECT_EQ(RedactTokens(token + " to \"" + token + "\""), R"(cf1_... to "cf1_...")");
  EXPECT_EQ(RedactTokens("cf1_worker, cf1_"), "cf1_worker, cf1_");
}

TEST(Duration, AddsItsParts) {
  EXPECT_EQ(ParseDuration("1h30m").value(), minutes(90));
  EXPECT_EQ(ParseDuration("250ms").value(), milliseconds(250));
}

TEST(Duration, RefusesWhatIsNotOne) {
  for (const char* text : {"", "10", "m", "-1s", "1.5h", "0s", "1w", "3651d", "99999999999999h"}) {
    const auto parsed = ParseDuration(text);
    ASSERT_FALSE(parsed) << text;
    EXPECT_EQ(parsed.error().code, Code::kBadRequest);
  }
}

}  // namespace
}  // namespace capfence
