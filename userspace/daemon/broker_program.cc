#include "daemon/broker_program.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include <algorithm>
#include <filesystem>

#include "broker/protocol.h"

namespace capfence {
namespace {

std::vector<std::string> BrokerEnvironment() {
  std::vector<std::string> variables = {
      "LOCALDOMAIN=."};  // The resolver must not append the host's domains.
  for (const char* name : {"SSL_CERT_FILE", "SSL_CERT_DIR"}) {
    if (const char* value = std::getenv(name))
      variables.push_back(fmt::format("{}={}", name, value));
  }
  return variables;
}

std::vector<char*> PointersTo(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

}  // namespace

BrokerProgram::BrokerProgram()
    : path_((std::filesystem::read_symlink("/proc/self/exe").parent_path() / CAPFENCE_BROKER_DIR /
             broker::kProgramName)
                .lexically_normal()),
      file_(open(path_.c_str(), O_PATH | O_CLOEXEC)) {}

Result<pid_t> BrokerProgram::Start(std::vector<std::string> words, const std::vector<int>& fds) {
  words.insert(words.begin(), broker::kProgramName);
  std::vector<std::string> environment = BrokerEnvironment();
  const int end = broker::kChannelFd + static_cast<int>(fds.size());
  std::vector<Fd> moved;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  // Ctrl-C at the daemon's terminal must not end its streams.
  int error = posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  for (const int fd : fds) {
    const int number = broker::kChannelFd + static_cast<int>(moved.size());
    moved.emplace_back(fcntl(fd, F_DUPFD_CLOEXEC, end));
    if (error == 0) error = posix_spawn_file_actions_adddup2(&actions, moved.back().get(), number);
  }
  if (error == 0) error = posix_spawn_file_actions_addclosefrom_np(&actions, end);
  const std::string path = file_ ? fmt::format("/proc/{}/fd/{}", getpid(), file_.get()) : path_;
  pid_t pid = 0;
  if (error == 0)
    error = posix_spawn(&pid, path.c_str(), &actions, &attributes, PointersTo(words).data(),
                        PointersTo(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return MakeSystemFailure(error, "start " + path_);
  children_.insert(pid);
  return pid;
}

void BrokerProgram::Reap() {
  // One call says whether any has ended, however many there are.
  siginfo_t ended{};
  if (waitid(P_ALL, 0, &ended, WEXITED | WNOHANG | WNOWAIT) != 0 || ended.si_pid == 0) return;
  std::erase_if(children_, [](pid_t child) { return waitpid(child, nullptr, WNOHANG) != 0; });
}

}  // namespace capfence
