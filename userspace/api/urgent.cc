#include "api/urgent.h"

#include <boost/asio/steady_timer.hpp>
#include <boost/json/parse.hpp>

namespace capfence {

struct UrgentRequests::Pending {
  HttpRequest request;
  SendReply send;
  UrgentCommit commit;
  boost::json::object reply;
  boost::asio::steady_timer timer;
  std::atomic<bool> answered = false;
  std::optional<std::chrono::nanoseconds> cpu_deadline;  // On the main thread's clock.
};

// An agent that is over its rate is told so in its turn.
bool UrgentRequests::CheckRate(const HttpRequest& request, bool with_receipt) {
  const Peer& peer = request.peer;
  if (!peer.is_agent) return peer.uid == 0;
  const BootTime now = BootNow();
  return peer.sandbox != 0 && backend_.rate_limiter.CheckRate(peer, now) &&
         (!with_receipt || backend_.rate_limiter.CheckIdempotencyQuota(peer, now));
}

bool UrgentRequests::Take(const HttpRequest& request, const SendReply& send) {
  constexpr size_t kLargestOfAgent = 4096;
  if (!MayBeUrgent(request) || (request.peer.is_agent && request.body.size() > kLargestOfAgent))
    return false;
  const BootTime start = BootNow();
  Result<Routed> routed = FindRoute(request);
  if (!routed || !CheckRate(request, routed->receipt.has_value())) return false;
  Result<UrgentRequest> urgent = routed->route->as_urgent(routed->fields, routed->subject);
  if (!urgent) return false;
  urgent->caller = request.peer.sandbox;
  urgent->receipt = std::move(routed->receipt);
  std::optional<UrgentCommit> commit = backend_.controller.CommitUrgent(*urgent);
  if (!commit) return false;
  if (request.peer.is_agent) backend_.rate_limiter.Charge(request, start, BootNow(), 0);

  boost::json::object reply = boost::json::parse(urgent->render(commit->change)).as_object();
  const std::shared_ptr<Pending> pending(new Pending{
      request, send, std::move(*commit), std::move(reply), boost::asio::steady_timer(server_)});
  if (!pending->commit.has_tasks) {
    Finish(pending);
    return true;
  }
  boost::asio::post(queue_.io(), [this] { backend_.controller.CatchUp(); });
  boost::asio::post(pool_, [this, pending] {
    backend_.controller.Enforce(pending->commit);
    pending->reply = WithPaused(std::move(pending->reply), pending->commit.change);
    Finish(pending);
  });
  return true;
}

// Only the main thread knows whether other hosts must be waited for.
void UrgentRequests::Finish(const std::shared_ptr<Pending>& pending) {
  BootTime answered = kNever;
  unanswered_since_.compare_exchange_strong(answered, BootNow());
  boost::asio::post(queue_.io(), [this, pending] {
    backend_.controller.CatchUp();
    unanswered_since_ = kNever;
    HttpReply reply = FinishUrgent(backend_, pending->request, pending->commit, pending->reply);
    if (!pending->answered.exchange(true)) pending->send(std::move(reply));
  });
  if (in_fleet_ && pending->commit.change.event != "suspend") return;
  boost::asio::dispatch(server_, [this, pending] { ReplyUnlessRecordedSoon(pending); });
}

// Usually the reply comes after the record, so whoever reads the log next finds it there. It
// doesn't wait for another request, though, nor for upkeep, nor long for a disk.
void UrgentRequests::ReplyUnlessRecordedSoon(const std::shared_ptr<Pending>& pending) {
  constexpr BootTime kMillisecond = 1'000'000;
  const BootTime now = BootNow();
  if (pending->answered) return;
  const std::chrono::nanoseconds cpu_time = queue_.CpuTime();
  if (!pending->cpu_deadline || backend_.controller.recording() == pending->commit.change.fence)
    pending->cpu_deadline = cpu_time + std::chrono::milliseconds(1);
  if (cpu_time > pending->cpu_deadline || queue_.busy_since() < now - kMillisecond / 2 ||
      queue_.long_transfer_at() > now - kMillisecond ||
      unanswered_since_ < now - 250 * kMillisecond) {
    if (!pending->answered.exchange(true)) pending->send(ReplyOf(pending->reply));
    return;
  }
  pending->timer.expires_after(std::chrono::microseconds(500));
  pending->timer.async_wait(
      [this, weak = std::weak_ptr(pending)](const boost::system::error_code&) {
        if (const auto still = weak.lock()) ReplyUnlessRecordedSoon(still);
      });
}

}  // namespace capfence
