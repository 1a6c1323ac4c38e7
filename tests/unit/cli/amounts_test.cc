#include <gtest/gtest.h>

#include "cli/flags/grants.h"
#include "tests/unit/policy/helpers.h"

namespace capfence::cli {
namespace {

TEST(Amounts, MemoryIsInPowersOf1024) {
  for (const char* text :
       {"512M", "512m", "512MiB", "512Mi", "512mb", "0.5G", "524288k", "536870912"}) {
    EXPECT_EQ(Must(ParseMemory(text)), uint64_t{512} << 20) << text;
  }
  for (const char* text : {"", "512", "0", "-1G", "G", "1X", "1e9", "1 G", "inf", "nan", "5000T"}) {
    EXPECT_FALSE(ParseMemory(text)) << text;
  }
}

TEST(Amounts, CpusAreInThousandths) {
  EXPECT_EQ(Must(ParseCpus("2")), 2000);
  EXPECT_EQ(Must(ParseCpus("0.01")), 10);
  for (const char* text : {"", "0", "0.001", "-1", "500m", "1,5", "nan", "10001"}) {
    EXPECT_FALSE(ParseCpus(text)) << text;
  }
}

}  // namespace
}  // namespace capfence::cli
