#include "broker/resolver.h"

#include <netdb.h>
#include <resolv.h>

#include <boost/asio/post.hpp>
#include <cstring>
#include <thread>

#include "broker/protocol.h"
#include "broker/wire/problems.h"
#include "policy/destination.h"
#include "policy/scope_text.h"

namespace capfence::broker {
namespace {

using namespace std::chrono_literals;

// The address that is judged must be the one that the kernel will really connect to.
Result<NetScope> AddressIn(const addrinfo& found) {
  const bool ipv6 = found.ai_family == AF_INET6;
  NetScope address{ipv6, {}, static_cast<uint8_t>(ipv6 ? 128 : 32), 1, 1};
  if (ipv6) {
    std::memcpy(address.address.data(),
                &reinterpret_cast<const sockaddr_in6*>(found.ai_addr)->sin6_addr, 16);
  } else {
    std::memcpy(address.address.data(),
                &reinterpret_cast<const sockaddr_in*>(found.ai_addr)->sin_addr, 4);
  }
  CF_ASSIGN(const Scope reached,
            ParseDestination(Class::kNetConnect, FormatNet(Unmapped(address))));
  return std::get<NetScope>(reached);
}

Result<std::vector<NetScope>> AddressesOf(const std::string& name) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int status = getaddrinfo(name.c_str(), nullptr, &hints, &found); status != 0) {
    const bool is_absent = status == EAI_NONAME || status == EAI_NODATA;
    return MakeFailure(Code::kIoError,
                       fmt::format("cannot resolve {}: {}", name, gai_strerror(status)),
                       {{"errno", is_absent ? "EHOSTUNREACH" : "EAGAIN"}});
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(found, freeaddrinfo);
  std::array<std::vector<NetScope>, 2> by_family;  // The family that the host prefers comes first.
  for (const addrinfo* one = found; one != nullptr; one = one->ai_next) {
    CF_ASSIGN(const NetScope address, AddressIn(*one));
    std::vector<NetScope>& list = by_family.at(one->ai_family == found->ai_family ? 0 : 1);
    if (std::ranges::count(list, address) == 0) list.push_back(address);
  }
  std::vector<NetScope> addresses;
  for (size_t i = 0; i < kMostAddresses; ++i) {
    for (const std::vector<NetScope>& list : by_family) {
      if (i < list.size() && addresses.size() < kMostAddresses) addresses.push_back(list[i]);
    }
  }
  return addresses;
}

Result<std::string> AskNameServers(const std::string& query) {
  std::string reply(UINT16_MAX, '\0');
  const int length =
      res_send(reinterpret_cast<const unsigned char*>(query.data()), static_cast<int>(query.size()),
               reinterpret_cast<unsigned char*>(reply.data()), static_cast<int>(reply.size()));
  if (length < 0) return Failure(IoError(errno, "ask the host's name servers"));
  return reply.substr(0, length);
}

}  // namespace

bool Resolver::HasRoom(uint64_t family) const {
  constexpr size_t kMostThreadsOfFamily = 32;
  constexpr size_t kMostThreads = 1024;
  return (!threads_.contains(family) || threads_.at(family) < kMostThreadsOfFamily) &&
         all_threads_ < kMostThreads;
}

void Resolver::Start(const std::shared_ptr<Job>& job, uint64_t family,
                     std::function<Result<Outcome>()> work) {
  ++threads_[family];
  ++all_threads_;
  const auto finish = [this, job, family](Result<Outcome> outcome) {
    // Long enough for the connection that follows a look-up, and the next few.
    job->good_until = Clock::now() + (outcome ? 5s : job->keeps_failure);
    job->outcome = std::move(outcome);
    job->ended.Notify();
    if (--threads_[family] == 0) threads_.erase(family);
    --all_threads_;
    has_room_.Notify();
  };
  try {
    std::thread([executor = executor_, finish, work = std::move(work)]() mutable {
      asio::post(executor, [finish = std::move(finish), outcome = work()] { finish(outcome); });
    }).detach();
  } catch (const std::system_error& error) {
    finish(Failure(IoError(error.code().value(), "start a look-up")));
  }
}

Task<Resolver::Outcome> Resolver::Await(std::shared_ptr<Job> job, std::string name) {
  if (!job->outcome) co_await job->ended.Wait(job->deadline);
  if (!job->outcome) co_return Failure(IoError(ETIMEDOUT, "resolve " + name));
  co_return *job->outcome;
}

Task<std::vector<NetScope>> Resolver::Resolve(HostScope host, uint64_t family, Need need) {
  constexpr size_t kMostRemembered = 4096;
  const std::pair key(host.name, need);
  const auto find = [&] {
    const auto found = by_name_.find(key);
    return found != by_name_.end() && Clock::now() < found->second->good_until ? found->second
                                                                               : nullptr;
  };
  // Other families may join a job, so there is none until it can start.
  std::shared_ptr<Job> job = find();
  for (; !job && !HasRoom(family); job = find()) co_await has_room_.Wait();
  if (!job) {
    if (by_name_.size() >= kMostRemembered) by_name_.clear();
    job = by_name_[key] = std::make_shared<Job>(executor_);
    job->deadline = Clock::now() + (need == Need::kOptional ? 2s : 30s);
    job->keeps_failure = need == Need::kOptional ? 300s : 0s;
    Start(job, family, [name = host.name] {
      return AddressesOf(name).map(
          [](std::vector<NetScope> addresses) { return Outcome{std::move(addresses)}; });
    });
  }
  CO_ASSIGN(Outcome outcome, co_await Await(job, host.name));
  for (NetScope& address : outcome.addresses)
    address.first_port = address.last_port = host.first_port;
  co_return std::move(outcome.addresses);
}

Task<std::string> Resolver::Query(std::string query, uint64_t family) {
  while (!HasRoom(family)) co_await has_room_.Wait();
  const auto job = std::make_shared<Job>(executor_);
  job->deadline = Clock::now() + 30s;
  Start(job, family, [query] {
    return AskNameServers(query).map(
        [](std::string reply) { return Outcome{{}, std::move(reply)}; });
  });
  CO_ASSIGN(Outcome outcome, co_await Await(job, "the name"));
  co_return std::move(outcome.reply);
}

}  // namespace capfence::broker
