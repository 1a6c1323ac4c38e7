// Serves a revoke, a suspend or a destroy without waiting for the main thread.
#pragma once

#include <atomic>
#include <boost/asio/thread_pool.hpp>

#include "api/request_queue.h"
#include "api/router.h"

namespace capfence {

// One for each server, so that agents can't keep the operator's waiting.
class UrgentRequests {
 public:
  UrgentRequests(Backend& backend, boost::asio::io_context& server, RequestQueue& queue,
                 bool in_fleet)
      : backend_(backend), server_(server), queue_(queue), in_fleet_(in_fleet) {}

  // As Service::urgent.
  bool Take(const HttpRequest& request, const SendReply& send);

 private:
  struct Pending;
  bool CheckRate(const Call& call);
  void Finish(const std::shared_ptr<Pending>& pending);
  void ReplyUnlessRecordedSoon(const std::shared_ptr<Pending>& pending);

  Backend& backend_;
  boost::asio::io_context& server_;
  RequestQueue& queue_;
  bool in_fleet_;
  std::atomic<BootTime> unanswered_since_ = kNever;  // By the main thread.
  boost::asio::thread_pool pool_{2};
};

}  // namespace capfence
