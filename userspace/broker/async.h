// What the broker's coroutines are written with. All of them run on one thread.
#pragma once

#include <boost/asio/awaitable.hpp>
#include <boost/asio/basic_waitable_timer.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <chrono>
#include <functional>

#include "base/error.h"

namespace capfence::broker {

namespace asio = boost::asio;
using boost::system::error_code;

using Executor = asio::io_context::executor_type;
using Clock = std::chrono::steady_clock;
inline constexpr Clock::time_point kNoDeadline = Clock::time_point::max();

template <typename T = void>
using Coroutine = asio::awaitable<T, Executor>;
template <typename T = void>
using Task = Coroutine<Result<T>>;

// The last argument of an asynchronous call that is awaited.
inline auto Into(error_code& error) {
  return asio::redirect_error(asio::use_awaitable_t<Executor>(), error);
}

// As a condition variable is for threads: whoever waits must test its condition again.
class Signal {
 public:
  explicit Signal(const Executor& executor) : timer_(executor, kNoDeadline) {}

  // All who wait at one time must give the same deadline.
  Coroutine<> Wait(Clock::time_point deadline = kNoDeadline);
  void Notify() { timer_.cancel(); }

 private:
  asio::basic_waitable_timer<Clock, asio::wait_traits<Clock>, Executor> timer_;
};

// Lets the other coroutines run, for one that has much to do and nothing to wait for.
Coroutine<> Yield(Executor executor);

// Runs `task` beside the caller, and then calls `then`. An exception ends the process.
void Spawn(const Executor& executor, Task<> task, std::function<void(Result<>)> then);

// Tasks that use their starter's variables, and so must be joined before it returns.
class TaskGroup {
 public:
  explicit TaskGroup(const Executor& executor) : executor_(executor), ended_(executor) {}

  void Start(Task<> task, std::function<void(Error)> on_failure);
  Coroutine<> Join();
  bool is_running() const { return running_ != 0; }

 private:
  Executor executor_;
  Signal ended_;
  size_t running_ = 0;
};

}  // namespace capfence::broker

// CF_TRY and CF_ASSIGN, for a coroutine. In an expression that has co_await, GCC 12 destroys a
// temporary twice if it is made with braces or by ?:, so give such an argument a name first.
#define CO_TRY(expression)                                                     \
  do {                                                                         \
    auto co_tried = (expression);                                              \
    if (!co_tried) co_return ::capfence::Failure(std::move(co_tried.error())); \
  } while (false)

#define CO_ASSIGN(target, expression) CO_ASSIGN_VIA(CF_PASTE(co_got_, __LINE__), target, expression)
#define CO_ASSIGN_VIA(result, target, expression)                        \
  auto result = (expression);                                            \
  if (!result) co_return ::capfence::Failure(std::move(result.error())); \
  target = std::move(*result)

// What a Task<> returns if all went well.
#define CO_SUCCEED co_return ::capfence::Result<>()
