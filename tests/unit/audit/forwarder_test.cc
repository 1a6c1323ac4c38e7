#include <condition_variable>
#include <fstream>
#include <mutex>

#include "tests/unit/audit/fixture.h"

namespace capfence {
namespace {

// A sink whose state the test sets.
class Receiver {
 public:
  enum State : uint8_t { kWorking, kFailing, kBlocking };

  void Set(State state) {
    const std::lock_guard lock(mutex_);
    state_ = state;
    changed_.notify_all();
  }

  Result<> Take(const boost::json::object& record) {
    std::unique_lock lock(mutex_);
    ++calls_;
    changed_.notify_all();
    changed_.wait(lock, [&] { return state_ != kBlocking; });
    if (state_ == kFailing) return Fail(Code::kSystem, "the receiver is failing");
    if (record.at("event") == "retention_gap") {
      taken_.insert(taken_.end(), {0, audit::NumberIn(record, "first_seq")});
    }
    taken_.push_back(audit::NumberIn(record, "seq"));
    changed_.notify_all();
    return {};
  }

  void AwaitCalls(int count) {
    std::unique_lock lock(mutex_);
    ASSERT_TRUE(changed_.wait_for(lock, kPatience, [&] { return calls_ >= count; }));
  }

  // As LogTest::ReadOn.
  Numbers TakenUpTo(uint64_t seq) {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, kPatience, [&] { return !taken_.empty() && taken_.back() >= seq; });
    return taken_;
  }

 private:
  static constexpr std::chrono::minutes kPatience{1};

  std::mutex mutex_;
  std::condition_variable changed_;
  State state_ = kWorking;
  int calls_ = 0;
  Numbers taken_;
};

struct Forwarding : LogTest {
  void Start() {
    forwarder.emplace(
        "test", [to = receiver](const auto& record) { return to->Take(record); }, path,
        log.written().seq);
  }

  void Publish(int count) {
    for (int i = 0; i < count; ++i) {
      AddSized(kThirdOfAFile);
      if (forwarder) forwarder->Announce(log.written().seq);
    }
  }

  std::shared_ptr<Receiver> receiver = std::make_shared<Receiver>();
  std::optional<audit::Forwarder> forwarder;
};

TEST_F(Forwarding, FollowsAcrossRotationsAsTheyHappen) {
  KeepSmallFiles(1000);
  Start();
  Publish(1500);
  EXPECT_EQ(receiver->TakenUpTo(1500), Range(1, 1500));
}

TEST_F(Forwarding, StartsAtTheEndAndThenResumesFromItsCursor) {
  Publish(2);
  Start();
  forwarder.reset();
  Publish(2);
  Start();
  EXPECT_EQ(receiver->TakenUpTo(4), Range(3, 4));
  forwarder.reset();
  Publish(1);
  Start();
  EXPECT_EQ(receiver->TakenUpTo(5), Range(3, 5));
}

TEST_F(Forwarding, ACursorThatIsDamagedOrAheadSkipsNothing) {
  Publish(2);
  std::ofstream(dir / "test.cursor") << "what?";
  Start();
  EXPECT_EQ(receiver->TakenUpTo(2), Range(1, 2));
  forwarder.reset();
  std::ofstream(dir / "test.cursor") << "99\n";
  Start();
  Publish(1);
  EXPECT_EQ(receiver->TakenUpTo(3), Range(1, 3));
}

TEST_F(Forwarding, ASinkThatFailsGetsTheSameRecordAgain) {
  receiver->Set(Receiver::kFailing);
  Start();
  Publish(3);
  receiver->AwaitCalls(2);
  receiver->Set(Receiver::kWorking);
  EXPECT_EQ(receiver->TakenUpTo(3), Range(1, 3));
}

TEST_F(Forwarding, ASinkThatBlocksPastRetentionIsToldWhatItMissed) {
  KeepSmallFiles(2);
  receiver->Set(Receiver::kBlocking);
  Start();
  Publish(1);
  receiver->AwaitCalls(1);
  Publish(9);
  receiver->Set(Receiver::kWorking);
  EXPECT_EQ(receiver->TakenUpTo(10), (Numbers{1, 0, 2, 6, 7, 8, 9, 10}));
}

TEST_F(Forwarding, ASinkThatBlocksDoesNotHoldUpAStop) {
  receiver->Set(Receiver::kBlocking);
  Start();
  Publish(2);
  receiver->AwaitCalls(1);
  forwarder.reset();
  const auto stuck = std::exchange(receiver, std::make_shared<Receiver>());
  Start();
  EXPECT_EQ(receiver->TakenUpTo(2), Range(1, 2));
  stuck->Set(Receiver::kWorking);
  EXPECT_EQ(stuck->TakenUpTo(1), Numbers{1});
}

}  // namespace
}  // namespace capfence
