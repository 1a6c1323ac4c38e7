#include "tests/guest/harness/sockets.h"

#include <arpa/inet.h>
#include <poll.h>
#include <sys/un.h>

#include <array>

#include "tests/guest/harness/process.h"

namespace capfence::test {
namespace {

constexpr int kBacklog = 64;

// Closing a socket leaves errno alone.
long KeepIf(long result, Fd& fd) { return result < 0 ? result : fd.Release(); }

}  // namespace

Address::Address(const std::string& ip, uint16_t port) {
  const bool is_ipv6 = ip.find(':') != std::string::npos;
  ipv4_.sin_family = is_ipv6 ? AF_INET6 : AF_INET;
  ipv4_.sin_port = htons(port);
  void* bytes = is_ipv6 ? static_cast<void*>(&ipv6_.sin6_addr) : &ipv4_.sin_addr;
  if (inet_pton(family(), ip.c_str(), bytes) != 1) throw std::invalid_argument(ip);
}

Address Address::LocalEndOf(int fd) {
  Address address;
  socklen_t size = sizeof(address.ipv6_);
  Checked(getsockname(fd, reinterpret_cast<sockaddr*>(&address.ipv6_), &size), "name a socket");
  return address;
}

std::string Address::Ip() const {
  std::array<char, INET6_ADDRSTRLEN> text{};
  const void* bytes =
      family() == AF_INET6 ? static_cast<const void*>(&ipv6_.sin6_addr) : &ipv4_.sin_addr;
  return inet_ntop(family(), bytes, text.data(), text.size());
}

std::string Address::Text() const {
  return fmt::format("{}:{}", family() == AF_INET6 ? "[" + Ip() + "]" : Ip(), port());
}

Address Address::Mapped() const { return Address("::ffff:" + Ip(), port()); }

Address Address::WithoutFamily() const {
  Address address = *this;
  address.ipv4_.sin_family = AF_UNSPEC;
  return address;
}

uint16_t FreshPort(int count) {
  static int next = 20000;
  return std::exchange(next, next + count);
}

Server::Server(int type, const std::string& ip, uint16_t port) : type_(type) {
  const Address local(ip, port);
  fd_.Reset(Checked(type == SOCK_STREAM ? OpenListener(local) : OpenBound(type, local),
                    "serve on " + local.Text()));
  address_ = Address::LocalEndOf(fd());
}

Fd Server::Accept() const {
  AwaitReadable(fd(), "a connection to " + address_.Text());
  return Fd(Checked(test::Accept(fd()), "accept"));
}

std::string Server::Receive() const {
  return type_ == SOCK_STREAM ? ReceiveFrom(Accept().get()) : ReceiveFrom(fd());
}

bool Server::IsQuiet() const { return test::IsQuiet(fd()); }

Fd ConnectTo(const Address& peer, int type) {
  return Fd(Checked(Dial(type, peer), "connect to " + peer.Text()));
}

Fd ConnectToPath(const std::string& path) {
  Fd fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  Checked(ConnectPath(fd.get(), path), "connect to " + path);
  return fd;
}

std::string ReceiveFrom(int fd) {
  AwaitReadable(fd, "data on a socket");
  std::array<char, 4096> bytes{};
  const size_t size = Checked(recv(fd, bytes.data(), bytes.size(), 0), "receive");
  return {bytes.data(), size};
}

bool IsQuiet(int fd) {
  pollfd wanted{.fd = fd, .events = POLLIN};
  return poll(&wanted, 1, 0) == 0;
}

long Connect(int fd, Address peer) { return connect(fd, peer.get(), peer.size()); }

long ConnectPath(int fd, const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof(address.sun_path) - 1);
  return connect(fd, reinterpret_cast<const sockaddr*>(&address), sizeof(address));
}

long Bind(int fd, Address local) { return bind(fd, local.get(), local.size()); }

long Accept(int fd) { return accept4(fd, nullptr, nullptr, SOCK_CLOEXEC); }

long Send(int fd) { return send(fd, kPayload.data(), kPayload.size(), MSG_NOSIGNAL); }

long SendTo(int fd, Address peer, int flags) {
  return sendto(fd, kPayload.data(), kPayload.size(), flags, peer.get(), peer.size());
}

long Receive(int fd) {
  char byte = 0;
  return recv(fd, &byte, 1, 0);
}

long Write(int fd) { return write(fd, kPayload.data(), kPayload.size()); }

long Read(int fd) {
  char byte = 0;
  return read(fd, &byte, 1);
}

long SetOption(int fd, int level, int name, int value) {
  return setsockopt(fd, level, name, &value, sizeof(value));
}

long Dial(int type, Address peer) {
  Fd fd(socket(peer.family(), type | SOCK_CLOEXEC, 0));
  return KeepIf(Connect(fd.get(), peer), fd);
}

long OpenBound(int type, Address local) {
  Fd fd(socket(local.family(), type | SOCK_CLOEXEC, 0));
  return KeepIf(Bind(fd.get(), local), fd);
}

long OpenListener(Address local) {
  Fd fd(static_cast<int>(OpenBound(SOCK_STREAM, local)));
  return fd ? KeepIf(listen(fd.get(), kBacklog), fd) : -1;
}

long Probe(Address peer) { return Fd(static_cast<int>(Dial(SOCK_DGRAM, peer))) ? 0 : -1; }

}  // namespace capfence::test
