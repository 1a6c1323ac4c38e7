// A puppet that speaks to agent.sock.
#pragma once

#include <sys/syscall.h>

#include <boost/json/serialize.hpp>
#include <filesystem>

#include "tests/guest/harness/fixture.h"

namespace capfence::test {

inline long DialPath(const std::string& path) {
  Fd connection(socket(AF_UNIX, SOCK_STREAM, 0));
  return ConnectPath(connection.get(), path) == 0 ? connection.Release() : -1;
}

class Agent : public Puppet {
 public:
  Agent(Daemon& daemon, const std::string& sandbox)
      : Puppet(daemon, sandbox), socket_path_(daemon.AgentSocketPath()) {}

  // The puppet connects, which is all that says who is calling. The test then does the talking.
  Fd Connect() { return Take(Must(DialPath, socket_path_)); }

  Fd Take(int theirs) {
    const Fd process(Checked(syscall(SYS_pidfd_open, pid(), 0), "open the puppet"));
    Fd ours(Checked(syscall(SYS_pidfd_getfd, process.get(), theirs, 0), "take a descriptor"));
    Must(close, theirs);
    return ours;
  }

  Json AskOnce(std::string_view request) {
    const Fd connection = Connect();
    send(connection.get(), request.data(), request.size(), MSG_NOSIGNAL);
    return ReadReply(connection).body;
  }

  // Waits out the rate limit.
  Json Ask(std::string_view method, std::string_view target, const Fields& body = {},
           std::string_view headers = "") {
    const std::string text = method == "POST" ? boost::json::serialize(body) : "";
    Json reply;
    while ((reply = AskOnce(RequestText(method, target, text, headers))).Code() == "rate_limited") {
      AwaitBootTime(BootNow() + reply.Number("retry_after_ms") * 1'000'000);
    }
    return reply;
  }

  Json TryCreate(std::string_view name, Fields options = {}) {
    options["name"] = name;
    return Ask("POST", "/v1/sandboxes", options);
  }

  Json TryDelegate(std::string_view token, std::string_view to, Fields options = {}) {
    options["token"] = token;
    options["to"] = to;
    return Ask("POST", "/v1/tokens/delegate", options);
  }

 private:
  std::string socket_path_;
};

inline std::string ProgramFolder() {
  return std::filesystem::path(ProgramPath("capfence")).parent_path();
}

// A command that runs `script` in bash, with the CLI on its PATH.
inline Strings Script(const std::string& script) {
  return {"/usr/bin/env", "PATH=" + ProgramFolder() + ":/usr/bin", "bash", "-c", script};
}

}  // namespace capfence::test
