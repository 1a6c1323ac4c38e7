// Decides whose request the daemon's one thread works on next.
#pragma once

#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <deque>
#include <functional>

namespace capfence {

// One piece of work in each round of the loop. However many clients wait, a request that skips the
// queue, and the ring, wait for only the few that run while it is being read.
class Turns {
 public:
  explicit Turns(boost::asio::io_context& io) : io_(io) {}

  boost::asio::io_context& io() const { return io_; }

  void Queue(std::function<void()> work) {
    waiting_.push_back(std::move(work));
    if (waiting_.size() == 1) Schedule();
  }

 private:
  void Schedule() {
    boost::asio::post(io_, [this] {
      waiting_.front()();
      waiting_.pop_front();
      if (!waiting_.empty()) Schedule();
    });
  }

  boost::asio::io_context& io_;
  std::deque<std::function<void()>> waiting_;
};

}  // namespace capfence
