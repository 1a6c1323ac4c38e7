#include "broker/async.h"

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/post.hpp>

namespace capfence::broker {

Coroutine<> Signal::Wait(Clock::time_point deadline) {
  if (timer_.expiry() != deadline) timer_.expires_at(deadline);
  error_code either_way;
  co_await timer_.async_wait(Into(either_way));
}

Coroutine<> Yield(Executor executor) {
  co_await asio::post(executor, asio::use_awaitable_t<Executor>());
}

void Spawn(const Executor& executor, Task<> task, std::function<void(Result<>)> then) {
  asio::co_spawn(executor, std::move(task),
                 [then = std::move(then)](const std::exception_ptr& thrown, Result<> result) {
                   if (thrown) std::rethrow_exception(thrown);
                   then(std::move(result));
                 });
}

void TaskGroup::Start(Task<> task, std::function<void(Error)> on_failure) {
  ++running_;
  Spawn(executor_, std::move(task), [this, on_failure = std::move(on_failure)](Result<> result) {
    if (!result) on_failure(std::move(result.error()));
    --running_;
    ended_.Notify();
  });
}

Coroutine<> TaskGroup::Join() {
  while (running_ != 0) co_await ended_.Wait();
}

}  // namespace capfence::broker
