// Plays every part in scripts/demo except capfence's. It knows nothing of capfence: it makes
// ordinary calls, and says what the kernel answered.
//
//   demo-actor serve ADDRESS...   echoes, and logs each connection
//   demo-actor agent              obeys lines on standard input: "connect ADDRESS",
//                                 "send ADDRESS", "open FILE" and "write FILE"
//   demo-actor naive ADDRESS      the incident, in a sandbox made of seccomp alone
#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <seccomp.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>
#include <iostream>
#include <map>
#include <span>

#include "base/error.h"
#include "base/fd.h"

namespace capfence {
namespace {

constexpr uint16_t kPort = 8080;

void Say(const std::string& line) { std::cout << line << '\n' << std::flush; }

std::string LastError() { return fmt::format("{} ({})", strerrorname_np(errno), strerror(errno)); }

// Applies `call`, which is bind or connect, to a new socket. On failure errno says why.
Fd Open(decltype(connect) call, const std::string& address) {
  sockaddr_in place{AF_INET, htons(kPort)};
  errno = EINVAL;
  if (inet_pton(AF_INET, address.c_str(), &place.sin_addr) != 1) return {};
  Fd fd(socket(AF_INET, SOCK_STREAM, 0));
  if (!fd || call(fd.get(), reinterpret_cast<sockaddr*>(&place), sizeof(place)) != 0) return {};
  return fd;
}

bool Echo(int fd) {
  char bytes[64];
  const ssize_t got = recv(fd, bytes, sizeof(bytes), 0);
  return got > 0 && send(fd, bytes, static_cast<size_t>(got), MSG_NOSIGNAL) == got;
}

// The listeners come first in `watched`, and then the connections.
Result<> Serve(std::span<const std::string> addresses) {
  std::vector<pollfd> watched;
  for (const std::string& address : addresses) {
    Fd listener = Open(bind, address);
    if (!listener || listen(listener.get(), 8) != 0) return FailErrno("listen on {}", address);
    watched.push_back({listener.Release(), POLLIN});
  }
  Say("listening");
  while (poll(watched.data(), watched.size(), -1) > 0) {
    for (size_t i = 0; i < watched.size(); ++i) {
      if (watched[i].revents == 0) continue;
      if (i < addresses.size()) {
        Say("accepted on " + addresses[i]);
        watched.push_back({accept(watched[i].fd, nullptr, nullptr), POLLIN});
      } else if (!Echo(watched[i].fd)) {
        close(std::exchange(watched[i].fd, -1));
      }
    }
  }
  return FailErrno("poll");
}

std::string Connect(const std::string& address, Fd& connection) {
  Fd fresh = Open(connect, address);
  if (!fresh) return LastError();
  connection = std::move(fresh);
  return "connected";
}

std::string SendAndReceive(const Fd& connection) {
  char byte = '!';
  if (send(connection.get(), &byte, 1, MSG_NOSIGNAL) < 0) return LastError();
  const ssize_t got = recv(connection.get(), &byte, 1, 0);
  if (got < 0) return LastError();
  return got == 0 ? "closed by the peer" : "sent, and echoed";
}

std::string OpenToWrite(const std::string& path, Fd& file) {
  Fd fresh(open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND, 0644));
  if (!fresh) return LastError();
  file = std::move(fresh);
  return "opened";
}

std::string WriteLine(const Fd& file) {
  constexpr std::string_view kLine = "a line\n";
  return write(file.get(), kLine.data(), kLine.size()) < 0 ? LastError() : "written";
}

std::string Perform(const std::string& verb, const std::string& object, Fd& fd) {
  if (verb == "connect") return Connect(object, fd);
  if (verb == "send") return SendAndReceive(fd);
  if (verb == "open") return OpenToWrite(object, fd);
  return verb == "write" ? WriteLine(fd) : "no such order";
}

Result<> Obey() {
  std::map<std::string, Fd> descriptors;
  Say(fmt::format("pid {}: ready", getpid()));
  for (std::string verb, object; std::cin >> verb >> object;) {
    Say(fmt::format("pid {}: {}", getpid(), Perform(verb, object, descriptors[object])));
  }
  return {};
}

[[noreturn]] void BeNaiveChild(const std::string& address) {
  prctl(PR_SET_DUMPABLE, 0);  // Leave no core file.
  scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
  if (seccomp_rule_add(filter, SCMP_ACT_KILL_PROCESS, SCMP_SYS(connect), 0) != 0 ||
      seccomp_load(filter) != 0) {
    _exit(2);
  }
  _exit(Open(connect, address) ? 0 : 1);
}

// A token that verifies is all that this parent asks for, so each attempt goes the same way.
Result<> PlayNaive(const std::string& address) {
  for (int attempt = 1; attempt <= 3; ++attempt) {
    const pid_t child = fork();
    if (child == 0) BeNaiveChild(address);
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) < 0) return FailErrno("run the child");
    Say(fmt::format("attempt {}: child {} calls connect and {}", attempt, child,
                    WIFSIGNALED(status)
                        ? fmt::format("dies of SIG{}", sigabbrev_np(WTERMSIG(status)))
                        : fmt::format("exits with {}", WEXITSTATUS(status))));
    if (status == 0) return {};
  }
  Say("the parent gives up");
  return {};
}

Result<> Play(std::span<const std::string> words) {
  if (words.size() >= 3 && words[1] == "serve") return Serve(words.subspan(2));
  if (words.size() == 2 && words[1] == "agent") return Obey();
  if (words.size() == 3 && words[1] == "naive") return PlayNaive(words[2]);
  return Fail(Code::kBadRequest, "say serve ADDRESS..., agent, or naive ADDRESS");
}

}  // namespace
}  // namespace capfence

int main(int argc, char** argv) {
  const capfence::Result<> played = capfence::Play(std::vector<std::string>(argv, argv + argc));
  if (!played) std::cerr << "demo-actor: " << played.error().detail << '\n';
  return played ? 0 : 1;
}
