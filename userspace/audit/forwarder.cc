#include "audit/forwarder.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>

#include <atomic>
#include <condition_variable>
#include <mutex>

#include "audit/reader.h"
#include "audit/record.h"
#include "base/fd.h"
#include "base/files.h"
#include "base/text.h"

namespace capfence::audit {
namespace {

using Clock = std::chrono::steady_clock;
using Lock = std::unique_lock<std::mutex>;

constexpr std::chrono::milliseconds kPollInterval(50);
constexpr std::chrono::milliseconds kRetryInterval(500);
constexpr std::chrono::milliseconds kTimeToCatchUp(500);
constexpr std::chrono::milliseconds kTimeToStop(1000);

// The number of the last record that a sink took. It is overwritten in place, which needs no room.
class Cursor {
 public:
  // With a damaged cursor it starts again, since repeating records is safer than skipping them. A
  // cursor that is ahead of the log means that the log has lost its end.
  Cursor(std::string path, uint64_t written) : path_(std::move(path)) {
    const bool is_new = access(path_.c_str(), F_OK) != 0;
    const std::string text = ReadFile(path_).value_or("");
    const uint64_t kept = ParseUnsigned(text.substr(0, text.find('\n'))).value_or(0);
    MoveTo(is_new ? written : std::min(kept, written));
  }

  uint64_t seq() const { return seq_; }

  void MoveTo(uint64_t seq) {
    seq_ = seq;
    const std::string text = fmt::format("{:020}\n", seq_);
    if (!file_) file_.Reset(open(path_.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0640));
    const bool failed = !file_ || pwrite(file_.get(), text.data(), text.size(), 0) < 0;
    if (!std::exchange(unsaved_, failed) && failed)
      spdlog::warn("{}; a restart may repeat records", FailErrno("write {}", path_).value().detail);
  }

 private:
  std::string path_;
  Fd file_;
  uint64_t seq_ = 0;
  bool unsaved_ = false;
};

}  // namespace

// Its thread holds the mutex except while it sleeps or is in the sink. So once it is abandoned, it
// touches nothing that the process's exit or the next daemon may have taken over.
class Forwarder::Worker {
 public:
  Worker(const std::string& name, Sink sink, const std::string& log, uint64_t written)
      : name_(name),
        sink_(std::move(sink)),
        log_(log),
        written_(written),
        cursor_(fmt::format("{}{}.cursor", log.substr(0, log.rfind('/') + 1), name), written) {}

  void Announce(uint64_t written) { written_ = written; }

  void Run() {
    Lock lock(mutex_);
    for (bool is_last_round = false; !is_last_round;) {
      is_last_round = IsStopping();
      const Result<> sent = CatchUp(lock);
      if (abandoned_) return;
      LogChange(sent ? "" : sent.error().detail);
      changed_.wait_for(lock, sent ? kPollInterval : kRetryInterval, [&] { return IsStopping(); });
    }
    finished_ = true;
    changed_.notify_all();
  }

  // Whether Run is about to return.
  bool Stop() {
    Lock lock(mutex_);
    deadline_ = Clock::now() + kTimeToCatchUp;
    changed_.notify_all();
    abandoned_ = !changed_.wait_for(lock, kTimeToStop, [&] { return finished_; });
    return finished_;
  }

 private:
  bool IsStopping() const { return deadline_ != Clock::time_point::max(); }

  void LogChange(const std::string& error) {
    if (std::exchange(error_, error) == error) return;
    if (error.empty()) {
      spdlog::info("{} takes records again", name_);
    } else {
      spdlog::warn("{}; its records wait in the log", error);
    }
  }

  Result<> CatchUp(Lock& lock) {
    while (cursor_.seq() < written_) {
      CF_ASSIGN(const AuditPage page, ReadPage(log_, {cursor_.seq()}, written_));
      for (const boost::json::value& record : page.records) {
        if (Clock::now() >= deadline_) return {};
        lock.unlock();
        Result<> sent = sink_(record.get_object());
        lock.lock();
        if (abandoned_ || !sent) return sent;
        cursor_.MoveTo(NumberIn(record.get_object(), "seq"));
      }
      if (cursor_.seq() != page.next) cursor_.MoveTo(page.next);
    }
    return {};
  }

  const std::string name_;
  const Sink sink_;
  const std::string log_;
  std::atomic<uint64_t> written_;

  std::mutex mutex_;
  std::condition_variable changed_;
  Cursor cursor_;
  std::string error_;
  Clock::time_point deadline_ = Clock::time_point::max();
  bool finished_ = false;
  bool abandoned_ = false;
};

Forwarder::Forwarder(const std::string& name, Sink sink, const std::string& log, uint64_t written)
    : worker_(std::make_shared<Worker>(name, std::move(sink), log, written)),
      thread_(&Worker::Run, worker_) {}

Forwarder::~Forwarder() { worker_->Stop() ? thread_.join() : thread_.detach(); }

void Forwarder::Announce(uint64_t written) { worker_->Announce(written); }

}  // namespace capfence::audit
