#include "cli/flags/env.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "launch/env_file.h"
#include "tests/unit/policy/helpers.h"

namespace capfence::cli {
namespace {

using launch::ParseEnvFile;
using launch::Variables;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

TEST(EnvFile, ReadsAlikeHoweverItWasSaved) {
  for (const char* text :
       {"A=1\nB=x y\n", "A=1\nB=x y", "\ufeffA=1\r\nB=x y\r\n", "A=1\rB=x y\r",
        "# keys\n\n  A = 1  \n\t\nB=x y # why\n", "export A=\"1\"\nexport\tB='x y' # why\n"}) {
    EXPECT_EQ(Must(ParseEnvFile(text, "f")), (Variables{{"A", "1"}, {"B", "x y"}})) << text;
  }
}

TEST(EnvFile, KeepsAValueWholeAndExpandsNothing) {
  for (const auto& [written, value] : Variables{{"", ""},
                                                {"a=b#c", "a=b#c"},
                                                {"$HOME", "$HOME"},
                                                {"' a # b '", " a # b "},
                                                {"'a\\n'", "a\\n"},
                                                {R"("a\n\"\\\q")", "a\n\"\\\\q"},
                                                {"\"one\r\ntwo\"", "one\ntwo"}}) {
    EXPECT_EQ(Must(ParseEnvFile("A=" + written + "\nB=2", "f")),
              (Variables{{"A", value}, {"B", "2"}}));
  }
}

TEST(EnvFile, AnErrorNamesTheLineAndQuotesNothing) {
  for (const auto& [text, cause] :
       Variables{{"A=1\nsecret\n", "f:2: this is not NAME=VALUE"},
                 {"\n\nmy secret=1", "f:3: this is not NAME=VALUE"},
                 {"A='x\ny'\nB=\"secret", "f:3: its quote is never closed"},
                 {"A=\u201csecret\u201d", "f:1: its value starts with a curly quote"},
                 {"A='x' secret", "f:1: there is more after"},
                 {std::string("\xff\xfes\0e\0", 6), "UTF-16"}}) {
    EXPECT_THAT(DetailOf(ParseEnvFile(text, "f")),
                AllOf(HasSubstr(cause), Not(HasSubstr("secret"))));
  }
}

}  // namespace
}  // namespace capfence::cli
