// The guest's name server, which knows every name but those that start with "absent".
#pragma once

#include <arpa/inet.h>
#include <poll.h>

#include <mutex>
#include <thread>

#include "tests/guest/broker/client.h"

namespace capfence::test {

class NameServer {
 public:
  const Address& address() const { return socket_.address(); }

  void AnswerWith(std::string ip) {
    const std::lock_guard lock(mutex_);
    ip_ = std::move(ip);
  }
  // The names whose IPv4 address it has been asked for since the last call.
  Strings TakeQuestions() {
    const std::lock_guard lock(mutex_);
    return std::exchange(questions_, {});
  }

 private:
  std::string Answer(std::string message) {
    using namespace std::string_literals;
    std::string name;
    size_t at = 12;
    for (; message.at(at) != 0; at += 1 + message[at])
      name += (name.empty() ? "" : ".") + message.substr(at + 1, message[at]);
    message.resize(at + 5);
    const bool exists = !name.starts_with("absent");
    message.replace(2, 10, (exists ? "\x81\x80"s : "\x81\x83"s) + "\0\1\0\0\0\0\0\0"s);
    if (!message.ends_with("\0\1\0\1"s)) return message;
    const std::lock_guard lock(mutex_);
    questions_.push_back(name);
    if (!exists) return message;
    message[7] = 1;
    const in_addr_t ip = inet_addr(ip_.c_str());
    return (message + "\xc0\x0c\0\1\0\1\0\0\0\0\0\4"s)
        .append(reinterpret_cast<const char*>(&ip), sizeof(ip));
  }

  void Serve(const std::stop_token& stop) {
    for (pollfd wanted{socket_.fd(), POLLIN}; !stop.stop_requested();) {
      if (poll(&wanted, 1, 50) <= 0) continue;
      std::string message(512, '\0');
      sockaddr_storage from{};
      socklen_t size = sizeof(from);
      message.resize(Checked(recvfrom(socket_.fd(), message.data(), message.size(), 0,
                                      reinterpret_cast<sockaddr*>(&from), &size),
                             "read a query"));
      message = Answer(std::move(message));
      sendto(socket_.fd(), message.data(), message.size(), 0, reinterpret_cast<sockaddr*>(&from),
             size);
    }
  }

  Server socket_{SOCK_DGRAM, "127.0.0.53", 53};
  std::mutex mutex_;
  std::string ip_ = kPublicAddress;
  Strings questions_;
  std::jthread thread_{std::bind_front(&NameServer::Serve, this)};
};

}  // namespace capfence::test
