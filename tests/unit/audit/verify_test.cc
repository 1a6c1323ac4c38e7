#include <fstream>

#include "tests/unit/audit/fixture.h"

namespace capfence {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

// Records 1 to 11, three to a file.
struct Chain : LogTest {
  Chain() {
    KeepSmallFiles(10);
    AddThirds(11);
  }

  static Texts LinesOf(const std::string& file) {
    Texts lines;
    std::ifstream text(file);
    for (std::string line; std::getline(text, line);) lines.push_back(line);
    return lines;
  }

  static void Write(const std::string& file, const Texts& lines) {
    std::ofstream text(file);
    for (const std::string& line : lines) text << line << '\n';
  }

  // Another record in the place of `line`, with a hash that fits.
  static std::string Rewritten(const std::string& line) {
    audit::Head head{0, std::string(audit::LinkOf(line)->prev)};
    return audit::Seal(audit::NewRecord(*audit::SeqOf(line), 0, "resume", 7), head);
  }

  std::string Verdict(const std::optional<audit::Head>& known = {}) const {
    const std::optional<audit::Flaw> flaw = Must(audit::VerifyLog(path, known)).flaw;
    return flaw ? fmt::format("{} {}", flaw->seq, flaw->problem) : "intact";
  }

  std::string middle = audit::ArchivePath(path, 6);
};

TEST_F(Chain, AnyChangedByteIsBlamedOnItsRecord) {
  const Texts intact = LinesOf(middle);
  for (size_t at = 0; at < intact[1].size(); ++at) {
    if (intact[1].compare(at, 4, "xxxx") == 0) continue;  // Most of the padding.
    Texts lines = intact;
    lines[1][at] ^= 1;
    Write(middle, lines);
    const std::optional<audit::Flaw> flaw = Must(audit::VerifyLog(path)).flaw;
    ASSERT_TRUE(flaw) << at;
    ASSERT_EQ(std::tuple(flaw->seq, flaw->file, flaw->line), std::tuple(5, middle, 2)) << at;
  }
}

TEST_F(Chain, NamesTheFirstRecordThatIsMissingMovedOrReplaced) {
  const Texts lines = LinesOf(middle);
  const std::vector<std::pair<Texts, std::string>> cases = {
      {lines, "intact"},
      {{lines[1], lines[2]}, "4 is missing: record 5 is there"},
      {{lines[0], lines[2], lines[1]}, "5 is missing: record 6 is there"},
      {{lines[0], lines[0], lines[1], lines[2]}, "5 is missing: record 4 is there"},
      {{lines[0], lines[1]}, "6 is not where it should be"},
      {{}, "4 is not where it should be"},
      {{lines[0], "", lines[1], lines[2]}, "5 is not a record"},
      {{lines[0], R"({"seq":5,"event":"mint"})", lines[2]}, "5 is not a record"},
      {{lines[0], lines[1] + " torn", lines[2]}, "5 is missing"},
      {{lines[0], Rewritten(lines[1]), lines[2]}, "6 does not follow"},
      {{lines[0], lines[1], Rewritten(lines[2])}, "7 does not follow"},
  };
  for (const auto& [content, verdict] : cases) {
    Write(middle, content);
    EXPECT_THAT(Verdict(), testing::StartsWith(verdict));
  }
  fs::remove(middle);
  EXPECT_EQ(Verdict(), "4 is missing: record 7 is there");
}

TEST_F(Chain, TheOldestRecordThatIsKeptIsCheckedToo) {
  fs::remove(audit::ArchivePath(path, 3));
  ExpectIntact(4, 11);
  Texts lines = LinesOf(middle);
  lines[0][500] = 'y';
  Write(middle, lines);
  EXPECT_EQ(Verdict(), "4 does not match its hash");
}

TEST_F(Chain, OnlyAKnownHeadShowsThatTheEndWasCutOffOrRewritten) {
  const Texts lines = LinesOf(path);
  Write(path, {lines[0]});
  EXPECT_EQ(Verdict(), "intact");
  EXPECT_THAT(Verdict(log.written()), HasSubstr("11 is missing"));
  Write(path, {lines[0], Rewritten(lines[1])});
  EXPECT_EQ(Verdict(), "intact");
  EXPECT_THAT(Verdict(log.written()), HasSubstr("11 has another hash"));
}

TEST_F(Chain, AnUnfinishedLinePassesOnlyAtTheEndOrIfItIsMarked) {
  const Texts lines = LinesOf(path);
  Write(path, {lines[0], lines[1] + " torn", lines[1]});
  std::ofstream(path, std::ios::app) << R"({"seq":12,"ver)";
  ExpectIntact(1, 11);
  EXPECT_EQ(Must(audit::VerifyLog(path)).torn_lines, 1);
  EXPECT_EQ(ReadOn(), Range(1, 11));
  std::ofstream(middle, std::ios::app) << R"({"seq":7})";
  EXPECT_THAT(Verdict(), HasSubstr("must end with record 6"));
}

TEST_F(Chain, OneFileCanBeCheckedAloneButNothingIsNoProof) {
  const audit::Verification chain = Must(audit::VerifyFile(middle));
  EXPECT_FALSE(chain.flaw);
  EXPECT_EQ(std::pair(chain.first_seq, chain.head.seq), std::pair(4UL, 6UL));
  Write(middle, {});
  EXPECT_THAT(DetailOf(audit::VerifyFile(middle)), HasSubstr("no audit records"));
  EXPECT_THAT(DetailOf(audit::VerifyLog(dir / "other.jsonl")), HasSubstr("no audit records"));
}

TEST_F(Chain, WhatNeverEndsIsNoLog) {
  ASSERT_EQ(mkfifo((dir / "fifo").c_str(), 0600), 0);
  for (const std::string& endless : Texts{"/dev/zero", dir / "fifo"}) {
    EXPECT_THAT(DetailOf(audit::VerifyFile(endless)), HasSubstr("not a regular file"));
  }
}

}  // namespace
}  // namespace capfence
