#include <fstream>

#include "base/checkpoint.h"
#include "tests/unit/audit/fixture.h"

namespace capfence {
namespace {

namespace fs = std::filesystem;

struct Crash : std::exception {};
int steps_to_crash = 0;

}  // namespace

void Checkpoint(std::string_view /*step*/) {
  if (steps_to_crash > 0 && --steps_to_crash == 0) throw Crash();
}

namespace {

using Rotation = LogTest;

TEST_F(Rotation, AFileEndsWithTheRecordThatFillsItEvenWithinABatch) {
  KeepSmallFiles(10);
  for (int i = 0; i < 10; ++i) log.Add({"mint", 7, 0, {{"pad", std::string(kThirdOfAFile, 'x')}}});
  ASSERT_TRUE(log.Flush());
  EXPECT_EQ(Archives(), (Numbers{3, 6, 9}));
  EXPECT_TRUE(Must(ReadFile(dir / "audit-00000000000000000006.jsonl")).starts_with("{\"seq\":4,"));
  for (uint64_t after = 0; after <= 10; ++after) EXPECT_EQ(ReadOn({after}), Range(after + 1, 10));
  ExpectIntact(1, 10);
}

TEST_F(Rotation, RetentionRemovesTheOldestAndReadersAreTold) {
  const std::string bystander = dir / "audit-1.jsonl";
  std::ofstream(bystander) << "not an archive";
  KeepSmallFiles(3);
  AddThirds(13);
  EXPECT_EQ(Archives(), (Numbers{9, 12}));
  EXPECT_TRUE(fs::exists(bystander));
  EXPECT_EQ(ReadOn({.after = 6}), Range(7, 13));
  EXPECT_EQ(ReadOn({.after = 5}), (Numbers{0, 6, 6, 7, 8, 9, 10, 11, 12, 13}));
  EXPECT_EQ(ReadOn({.sandbox = "whichever"}), (Numbers{0, 1, 6}));
  EXPECT_EQ(RecordsOn({.after = 2}).at(0).at("count"), 4);
  ExpectIntact(7, 13);
}

TEST_F(Rotation, ACrashAtAnyStepKeepsTheNumberTheFenceAndTheChain) {
  const auto add_up_to_ten = [&] {
    for (uint64_t seq = log.last_seq() + 1; seq <= 10; ++seq) {
      log.Add({"mint", 100 + seq, 0, {{"pad", std::string(kThirdOfAFile, 'x')}}});
    }
    ASSERT_TRUE(log.Flush());
  };
  // Four writes, with three rotations between them.
  for (int step = 2; step <= 7; ++step) {
    SCOPED_TRACE(step);
    const ScratchDir fresh;
    path = fresh / "audit.jsonl";
    KeepSmallFiles(10);
    steps_to_crash = step;
    EXPECT_THROW(add_up_to_ten(), Crash);
    for (int restarts = 0; restarts < 2; ++restarts) {
      Reopen();
      EXPECT_EQ(fs::file_size(path), 0);
      EXPECT_EQ(log.last_seq(), step / 2 * 3);
      EXPECT_EQ(log.last_fence(), 100 + log.last_seq());
    }
    add_up_to_ten();
    EXPECT_EQ(ReadOn(), Range(1, 10));
    ExpectIntact(1, 10);
  }
}

TEST_F(Rotation, ALineThatAFullDiskInterruptsIsNotSplitBetweenFiles) {
  KeepSmallFiles(10);
  AddThirds(2);
  {
    const FullDisk full(options.file_bytes + 10);
    log.Add({"mint", 7, 0, {{"pad", std::string(3000, 'x')}}});
    EXPECT_FALSE(log.Flush());
    EXPECT_FALSE(log.Flush());
  }
  Add();
  EXPECT_EQ(Archives(), Numbers{3});
  ExpectIntact(1, 4);
}

TEST_F(Rotation, NumbersAreNotReusedIfAnArchiveLosesItsEnd) {
  KeepSmallFiles(10);
  AddThirds(4);
  fs::resize_file(path, 0);
  fs::resize_file(audit::ArchivePath(path, 3), 2000);
  Reopen();
  Add();
  EXPECT_EQ(ReadOn(), (Numbers{1, 0, 2, 3, 4}));
}

TEST_F(Rotation, AFileThatCannotBeRotatedGrowsAndReplacesNothing) {
  KeepSmallFiles(10);
  AddThirds(3);
  const std::string in_the_way = audit::ArchivePath(path, 3);
  std::ofstream(in_the_way) << "kept";
  AddThirds(2);
  EXPECT_EQ(Must(ReadFile(in_the_way)), "kept");
  EXPECT_EQ(Archives(), (Numbers{3, 4}));
  EXPECT_EQ(ReadOn(), Range(1, 5));
}

TEST_F(Rotation, TheLogGoesOnIfItsFileIsRemovedOrEmptiedInMidLine) {
  for (const bool remove : {true, false}) {
    AddThirds(2);
    const uint64_t last = log.last_seq();
    {
      const FullDisk full(fs::file_size(path) + 20);
      log.Add({"mint", 7, 0});
      EXPECT_FALSE(log.Flush());
    }
    remove ? void(fs::remove(path)) : fs::resize_file(path, 0);
    EXPECT_EQ(ReadOn(), (Numbers{0, 1, last}));
    ASSERT_TRUE(log.Flush());
    EXPECT_EQ(ReadOn(), (Numbers{0, 1, last, last + 1}));
    ExpectIntact(last + 1, last + 1);
  }
}

}  // namespace
}  // namespace capfence
