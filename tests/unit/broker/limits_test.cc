#include <gmock/gmock-matchers.h>
#include <gtest/gtest.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <atomic>
#include <thread>

#include "base/fd.h"
#include "broker/buffered_socket.h"
#include "broker/connection_limits.h"

namespace capfence::broker {
namespace {

using ::testing::EndsWith;

AcceptedConnection From(uint64_t sandbox, uint64_t family) {
  return {{.sandbox_id = sandbox}, family};
}

size_t Fill(ConnectionLimits& limits, const AcceptedConnection& accepted) {
  size_t admitted = 0;
  while (limits.Acquire(accepted)) ++admitted;
  return admitted;
}

std::string RefusalOf(ConnectionLimits& limits, const AcceptedConnection& accepted) {
  const Result<> admitted = limits.Acquire(accepted);
  return !admitted && admitted.error().code == Code::kLimit ? admitted.error().detail : "";
}

TEST(Connections, ASandboxAndItsFamilyHaveALimitEach) {
  ConnectionLimits limits;
  for (uint64_t sandbox = 1; sandbox <= 4; ++sandbox)
    EXPECT_EQ(Fill(limits, From(sandbox, 1)), 256);
  EXPECT_THAT(RefusalOf(limits, From(1, 1)), EndsWith("a sandbox has at most 256"));
  EXPECT_THAT(RefusalOf(limits, From(5, 1)), EndsWith("sandboxes has at most 1024"));
  EXPECT_EQ(Fill(limits, From(6, 6)), 256);
  limits.Release(From(2, 1));
  EXPECT_EQ(Fill(limits, From(5, 1)), 1);
}

TEST(Connections, TheLastOfTheHostsAreForFamiliesWithFew) {
  ConnectionLimits limits;
  uint64_t next = 1;
  for (; next <= 12; ++next) EXPECT_EQ(Fill(limits, From(next, next)), 256);
  for (; next <= 12 + 256; ++next) {
    EXPECT_EQ(Fill(limits, From(next, next)), 4);
    if (next > 13) continue;
    EXPECT_THAT(RefusalOf(limits, From(next, next)), EndsWith("sandboxes has at most 4"));
  }
  EXPECT_THAT(RefusalOf(limits, From(next, next)), EndsWith("the host has at most 4096"));
  limits.Release(From(1, 1));
  EXPECT_EQ(Fill(limits, From(1, 1)), 0);
  EXPECT_EQ(Fill(limits, From(next, next)), 1);
}

std::array<Fd, 2> MakePair() {
  std::array<int, 2> ends{-1, -1};
  EXPECT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()), 0);
  return {Fd(ends[0]), Fd(ends[1])};
}

size_t Unread(const Fd& socket) {
  int bytes = 0;
  EXPECT_EQ(ioctl(socket.get(), FIONREAD, &bytes), 0);
  return bytes;
}

TEST(Relaying, HoldsOneBlockForAServerThatReadsSlowly) {
  const auto client = MakePair();
  const auto server = MakePair();
  const int smallest = 1;
  ASSERT_EQ(setsockopt(server[0].get(), SOL_SOCKET, SO_SNDBUF, &smallest, sizeof(smallest)), 0);
  std::string block(size_t{1} << 20, 'x');
  const ssize_t offered = send(client[0].get(), block.data(), block.size(), 0);
  ASSERT_GT(offered, 96 << 10);
  shutdown(client[0].get(), SHUT_WR);
  shutdown(server[1].get(), SHUT_WR);

  size_t delivered = 0;
  size_t most_held = 0;
  const auto read_some = [&] {
    delivered += std::max<ssize_t>(recv(server[1].get(), block.data(), block.size(), 0), 0);
  };
  std::atomic<bool> over = false;
  std::mutex counting;
  std::jthread reader([&] {
    for (; !over; std::this_thread::yield()) {
      const std::lock_guard lock(counting);
      read_some();
    }
  });
  Relay(client[1].get(), server[0].get(), {}, {}, [&](bool) {
    const std::lock_guard lock(counting);
    most_held = std::max(most_held, offered - Unread(client[1]) - Unread(server[1]) - delivered);
    return true;
  });
  over = true;
  reader.join();
  read_some();
  EXPECT_EQ(delivered, offered);
  EXPECT_EQ(most_held, 32 << 10);
}

}  // namespace
}  // namespace capfence::broker
