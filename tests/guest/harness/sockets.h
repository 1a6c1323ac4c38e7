// Addresses, untagged servers, and socket calls in a form that a puppet can be sent.
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <cstdint>
#include <string>

#include "base/fd.h"

namespace capfence::test {

class Address {
 public:
  Address() = default;
  explicit Address(const std::string& ip, uint16_t port = 0);
  static Address LocalEndOf(int fd);

  int family() const { return ipv4_.sin_family; }
  uint16_t port() const { return ntohs(ipv4_.sin_port); }
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&ipv6_); }
  socklen_t size() const { return family() == AF_INET6 ? sizeof(ipv6_) : sizeof(ipv4_); }

  // As a scope, and as the object of a record.
  std::string Text() const;
  Address Mapped() const;
  Address WithoutFamily() const;

 private:
  std::string Ip() const;

  union {
    sockaddr_in6 ipv6_{};
    sockaddr_in ipv4_;
  };
};

// The first of `count` ports that no test has used, and that the kernel never chooses.
uint16_t FreshPort(int count = 1);

// A listener or a bound UDP socket in the test itself.
class Server {
 public:
  Server(int type, const std::string& ip, uint16_t port = 0);

  const Address& address() const { return address_; }
  int fd() const { return fd_.get(); }
  Fd Accept() const;
  // Waits for a datagram, or for a connection and its first bytes.
  std::string Receive() const;
  bool IsQuiet() const;

 private:
  int type_;
  Fd fd_;
  Address address_;
};

Fd ConnectTo(const Address& peer, int type = SOCK_STREAM);
Fd ConnectToPath(const std::string& path);
std::string ReceiveFrom(int fd);
bool IsQuiet(int fd);

// These return -1 and set errno, as system calls do. Those that send, send kPayload.
inline constexpr std::string_view kPayload = "x";

long Connect(int fd, Address peer);
long ConnectPath(int fd, const std::string& path);
long Bind(int fd, Address local);
long Accept(int fd);
long Send(int fd);
long SendTo(int fd, Address peer, int flags);
long Receive(int fd);
long Write(int fd);
long Read(int fd);
long SetOption(int fd, int level, int name, int value);
// Return a new socket.
long Dial(int type, Address peer);
long OpenBound(int type, Address local);
long OpenListener(Address local);
// Connects a UDP socket and closes it: one verdict on net:connect, and no packet.
long Probe(Address peer);

}  // namespace capfence::test
