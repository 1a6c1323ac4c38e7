#include "cli/flags/secret_value.h"

#include <gmock/gmock.h>

#include "tests/unit/policy/helpers.h"

namespace capfence::cli {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;
using namespace std::literals;

TEST(SecretValues, AFileReadsTheSameHoweverItWasSaved) {
  for (const std::string_view saved :
       {"hidden 12"sv, "hidden 12\n"sv, " hidden 12 \r\n\r\n"sv, "\xef\xbb\xbfhidden 12\r\n"sv,
        "\xff\xfeh\0i\0d\0d\0e\0n\0 \0001\0002\0\r\0\n\0"sv,
        "\xfe\xff\0h\0i\0d\0d\0e\0n\0 \0001\0002"sv}) {
    EXPECT_EQ(Must(CleanSecretValue(saved)), "hidden 12");
  }
}

TEST(SecretValues, NoErrorQuotesOne) {
  for (const auto& [text, cause] : std::vector<std::pair<std::string, const char*>>{
           {" \n", "empty"},
           {"hidden", "this one has 6"},
           {"hidden\r\nX: injected", "one line"},
           {"hidden\0value"s, "printable"},
           {"hiddenévalue", "printable"},
           {"hidden" + std::string(8192, 'x'), "8 to 8192"}}) {
    EXPECT_THAT(DetailOf(CleanSecretValue(text)),
                AllOf(HasSubstr(cause), Not(HasSubstr("hidden"))));
  }
}

}  // namespace
}  // namespace capfence::cli
