#include "api/urgent.h"

#include <boost/asio/dispatch.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/json/serialize.hpp>

#include "api/routes/fleet.h"

namespace capfence {

struct UrgentRequests::Pending {
  Call call;
  RestrictionRequest request;
  SendReply send;
  UrgentCommit commit;
  boost::json::object reply;
  boost::asio::steady_timer timer;
  std::atomic<bool> answered = false;
  std::optional<std::chrono::nanoseconds> cpu_deadline;  // On the main thread's clock.
};

// An agent that is over its rate is told so by the main thread.
bool UrgentRequests::CheckRate(const Call& call) {
  if (!call.peer.is_agent) return true;
  const BootTime now = BootNow();
  return backend_.rate_limiter.CheckRate(call.peer, now) &&
         (!call.idempotency || backend_.rate_limiter.CheckIdempotencyQuota(call.peer, now));
}

bool UrgentRequests::Take(const HttpRequest& request, const SendReply& send) {
  constexpr size_t kLargestOfAgent = 4096;
  const Result<const Route*> route = FindRoute(request);
  if (!route || !(*route)->restrict) return false;
  if (request.peer.is_agent && request.body.size() > kLargestOfAgent) return false;
  const BootTime start = BootNow();
  Result<Routed> routed = Accept(backend_, request);
  if (!routed || !CheckRate(routed->call)) return false;
  const auto restricting = (*route)->restrict(routed->fields);
  if (!restricting) return false;
  Requester by{routed->call.actor, routed->call.idempotency};
  if (by.idempotency) {
    by.idempotency->render = [&](const Change& change) {
      return boost::json::serialize(restricting->render(change));
    };
  }
  std::optional<UrgentCommit> commit =
      backend_.controller.restrictions.CommitAhead(by, restricting->request);
  if (!commit) return false;
  if (request.peer.is_agent) backend_.rate_limiter.Charge(request, start, BootNow(), 0);

  boost::json::object reply = restricting->render(commit->change);
  const std::shared_ptr<Pending> pending(new Pending{std::move(routed->call), restricting->request,
                                                     send, std::move(*commit), std::move(reply),
                                                     boost::asio::steady_timer(server_)});
  if (!pending->commit.has_tasks) {
    Finish(pending);
    return true;
  }
  boost::asio::post(queue_.io(), [this] { backend_.controller.committer.CatchUp(); });
  boost::asio::post(pool_, [this, pending] {
    backend_.controller.restrictions.Enforce(pending->commit);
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
    const Call& call = pending->call;
    call.controller.committer.CatchUp();
    unanswered_since_ = kNever;
    if (call.idempotency && !pending->commit.change.paused.empty()) {
      call.controller.idempotency.Keep(
          call.idempotency->RecordOf(boost::json::serialize(pending->reply)));
    }
    HttpReply reply = ToHttp(
        call, AwaitOtherHosts(call, pending->request, pending->commit.ended, pending->reply));
    if (!pending->answered.exchange(true)) pending->send(std::move(reply));
  });
  if (in_fleet_ && pending->request.kind != Restriction::Kind::kSuspend) return;
  boost::asio::dispatch(server_, [this, pending] { ReplyUnlessRecordedSoon(pending); });
}

// Usually the reply comes after the record, so whoever reads the log next finds it there. It
// doesn't wait for another request, though, nor for upkeep, nor long for a disk.
void UrgentRequests::ReplyUnlessRecordedSoon(const std::shared_ptr<Pending>& pending) {
  const BootTime now = BootNow();
  if (pending->answered) return;
  const std::chrono::nanoseconds cpu_time = queue_.CpuTime();
  if (!pending->cpu_deadline ||
      backend_.controller.committer.recording() == pending->commit.change.fence)
    pending->cpu_deadline = cpu_time + std::chrono::milliseconds(1);
  if (cpu_time > pending->cpu_deadline || queue_.busy_since() < now - kMillisecond / 2 ||
      queue_.long_transfer_at() > now - kMillisecond ||
      unanswered_since_ < now - 250 * kMillisecond) {
    if (!pending->answered.exchange(true)) pending->send(ToHttp(pending->call, {pending->reply}));
    return;
  }
  pending->timer.expires_after(std::chrono::microseconds(500));
  pending->timer.async_wait(
      [this, weak = std::weak_ptr(pending)](const boost::system::error_code&) {
        if (const auto still = weak.lock()) ReplyUnlessRecordedSoon(still);
      });
}

}  // namespace capfence
