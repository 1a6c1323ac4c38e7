#include <algorithm>
#include <fstream>

#include "tests/unit/audit/fixture.h"

namespace capfence {
namespace {

using AuditLogTest = LogTest;

TEST_F(AuditLogTest, ARecordIsOneLineWhateverItsFieldsHold) {
  Add({{"comm", "a\n{\"seq\":9,"}, {"count", UINT64_MAX}, {"scopes", Texts{"/a", "/b"}}});
  const std::string file = Must(ReadFile(path));
  EXPECT_TRUE(file.starts_with(R"({"seq":1,"version":1,"time":")")) << file;
  EXPECT_TRUE(file.ends_with(R"(Z","event":"mint","fence":7,"comm":"a\n{\"seq\":9,",)"
                             R"("count":18446744073709551615,"scopes":["/a","/b"],"prev":")" +
                             std::string(64, '0') + R"(","hash":")" + log.written().hash + "\"}\n"))
      << file;
}

TEST_F(AuditLogTest, NumberingGoesOnAfterReopening) {
  EXPECT_EQ(ReadOn(), Numbers());
  for (const size_t bytes : {0, 5000, 0, 100'000, 4000, 0}) {
    Reopen();
    AddSized(bytes);
  }
  EXPECT_EQ(ReadOn(), Range(1, 6));
  EXPECT_EQ(Must(log.Read({.after = 6})).next, 6);
  EXPECT_EQ(ReadOn({.after = 99}), Numbers());
  ExpectIntact(1, 6);
}

// Cut within its number, a line must not pass for an earlier record.
TEST_F(AuditLogTest, ALineTornAnywhereHidesAndRepeatsNoOther) {
  for (int i = 0; i < 11; ++i) AddSized(5000);
  const std::string whole = Must(ReadFile(path));
  const std::string line = R"({"seq":12,"version":1})";
  for (size_t kept = 1; kept <= line.size(); ++kept) {
    SCOPED_TRACE(line.substr(0, kept));
    std::ofstream(path) << whole << line.substr(0, kept);
    Reopen();
    EXPECT_EQ(Must(log.Read({.after = 10})).next, 11);
    for (int i = 0; i < 10; ++i) AddSized(5000);
    Numbers expected = Range(1, 11);
    std::ranges::copy(Range(12, 21), std::back_inserter(expected));
    for (uint64_t after = 0; after < 12; ++after) {
      ASSERT_EQ(ReadOn({after}), Numbers(expected.begin() + after, expected.end())) << after;
    }
    ExpectIntact(1, 21);
  }
}

TEST_F(AuditLogTest, PagesGiveEachRecordOnceFromAnyStart) {
  constexpr uint64_t kCount = 60;
  constexpr std::array<size_t, 7> kSizes = {0, 3990, 1, 30'000, 4096, 100, 0};
  for (uint64_t i = 1; i <= kCount; ++i) {
    AddSized(i % 30 < 2 ? 600'000 : kSizes.at(i % kSizes.size()));
  }
  for (uint64_t after = 0; after <= kCount; ++after) {
    ASSERT_EQ(ReadOn({after}), Range(after + 1, kCount)) << after;
  }
}

TEST_F(AuditLogTest, AFilterMatchesTheHolderTheGiverTheCallerAndLists) {
  Add({{"sandbox", "a"}, {"group", "g"}});
  Add({{"sandbox", "ab"}, {"group", "h"}, {"comm", "a"}});
  Add({{"sandbox", "b"}, {"group", "h"}, {"from", "a"}});
  Add({{"sandboxes", Texts{"b", "a"}}, {"groups", Texts{"g", "h"}}});
  Add();
  Add({{"sandbox", "a/child"}, {"caller", "a"}});
  Add({{"sandbox", "a/child/grandchild"}});
  EXPECT_EQ(ReadOn({.sandbox = "a"}), (Numbers{1, 3, 4, 6, 7}));
  EXPECT_EQ(ReadOn({.group = "h"}), (Numbers{2, 3, 4}));
  EXPECT_EQ(ReadOn({.sandbox = "b", .group = "g"}), Numbers{4});
}

TEST_F(AuditLogTest, OnlyWhatCouldBeAWholeTokenIsHidden) {
  const std::string name = "cf1_" + std::string(60, 'a');
  Add({{"sandbox", name}, {"object", "cf1_" + std::string(128, 'a')}});
  EXPECT_EQ(RecordsOn({.sandbox = name}).at(0).at("object"), "cf1_...");
}

TEST_F(AuditLogTest, TheLastCommitIsFoundBehindAnyNumberOfOlderDenials) {
  log.Add({"mint", 90, 0});
  for (int i = 0; i < 200; ++i) log.Add({"denied", 5, 0, {{"comm", "sh"}}});
  ASSERT_TRUE(log.Flush());
  Reopen();
  EXPECT_EQ(log.last_fence(), 90);
}

TEST_F(AuditLogTest, APageWithNoMatchStillMakesProgress) {
  for (int i = 0; i < 100; ++i) AddSized(10'000);
  Add({{"sandbox", "a"}});
  const AuditPage first = Must(log.Read({.sandbox = "a"}));
  EXPECT_TRUE(first.records.empty() && first.more && first.next > 0);
  EXPECT_EQ(ReadOn({.sandbox = "a"}), Numbers{101});
}

TEST_F(AuditLogTest, RecordsWaitWhileTheFileCannotBeWritten) {
  Add();
  int flushed = 0;
  {
    const FullDisk full(std::filesystem::file_size(path) + 20);
    for (int i = 0; i < 3; ++i) {
      log.Add({"mint", 8, BootNow()});
      flushed += log.Flush() ? 1 : 0;
    }
  }
  EXPECT_EQ(flushed, 0);
  EXPECT_EQ(ReadOn(), Numbers{1});
  Add();
  EXPECT_EQ(ReadOn(), Range(1, 5));
  ExpectIntact(1, 5);
}

TEST_F(AuditLogTest, ADamagedLineIsReportedAsMissing) {
  AddThirds(4);
  std::string file = Must(ReadFile(path));
  file[file.find(R"({"seq":2,)") + 9] = '!';
  file.replace(file.find(R"({"seq":4,)"), 8, R"({"seq":9)");
  std::ofstream(path) << file;
  EXPECT_EQ(ReadOn(), (Numbers{1, 0, 2, 2, 3, 0, 4, 4}));
}

TEST_F(AuditLogTest, NamesAFileThatCannotBeOpened) {
  EXPECT_NE(DetailOf(AuditLog::Open(dir / "no/log")).find(dir / "no/log"), std::string::npos);
}

}  // namespace
}  // namespace capfence
