#include "tests/guest/harness/process.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <system_error>

#include "base/files.h"

namespace capfence::test {
namespace {

constexpr int kPatienceMs = 180'000;
constexpr useconds_t kPollIntervalUs = 10'000;
constexpr int kAboveTargets = 100;

[[noreturn]] void GiveUpOn(std::string_view what) {
  throw std::runtime_error(fmt::format("gave up waiting for {}", what));
}

Fd NewCapture() {
  Fd file(Checked(memfd_create("output", MFD_CLOEXEC), "create a memfd"));
  Checked(fcntl(file.get(), F_SETFL, O_APPEND), "set O_APPEND");
  return file;
}

std::string PathOf(const Fd& file) { return fmt::format("/proc/self/fd/{}", file.get()); }

std::string ReadCapture(const Fd& file) { return Checked(ReadFile(PathOf(file))); }

std::vector<char*> PointersTo(Strings& words) {
  std::vector<char*> pointers;
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

// The program gets fds[i] as its descriptor i.
pid_t Spawn(Strings command, Strings environment, const std::vector<int>& fds) {
  for (char** entry = environ; *entry != nullptr; ++entry) environment.emplace_back(*entry);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  std::vector<Fd> sources;
  for (const int fd : fds) {
    const int target = static_cast<int>(sources.size());
    sources.emplace_back(fcntl(fd, F_DUPFD_CLOEXEC, kAboveTargets));
    posix_spawn_file_actions_adddup2(&actions, sources.back().get(), target);
  }
  pid_t pid = 0;
  const int error = posix_spawnp(&pid, command.front().c_str(), &actions, nullptr,
                                 PointersTo(command).data(), PointersTo(environment).data());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::system_error(error, std::generic_category(), command.front());
  return pid;
}

// A case may expect the program to fail or kill it, and the daemon replaces a broker that dies. So
// an exit status would not show every report.
void FailOnSanitizerReport(const std::string& errors) {
  for (const std::string_view mark : {"Sanitizer", ": runtime error: "}) {
    ASSERT_EQ(errors.find(mark), std::string::npos) << errors;
  }
}

}  // namespace

int Checked(long result, std::string_view action) {
  if (result >= 0) return static_cast<int>(result);
  const int error = errno;
  throw std::system_error(error, std::generic_category(), fmt::format("cannot {}", action));
}

void Await(std::string_view what, const std::function<bool()>& condition) {
  const BootTime deadline = BootNow() + BootTime{kPatienceMs} * 1'000'000;
  while (!condition()) {
    if (BootNow() > deadline) GiveUpOn(what);
    usleep(kPollIntervalUs);
  }
}

void AwaitReadable(int fd, std::string_view what) {
  pollfd wanted{.fd = fd, .events = POLLIN};
  if (Checked(TEMP_FAILURE_RETRY(poll(&wanted, 1, kPatienceMs)), "poll") == 0) GiveUpOn(what);
}

void AwaitBootTime(BootTime time) {
  Await("the clock", [&] { return BootNow() >= time; });
}

int AwaitExit(pid_t child) {
  const Fd handle(Checked(syscall(SYS_pidfd_open, child, 0), "open a pidfd"));
  AwaitReadable(handle.get(), "a process to end");
  int status = 0;
  Checked(waitpid(child, &status, 0), "reap a process");
  return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

bool HasEnded(pid_t pid) {
  const Fd handle(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
  pollfd wanted{.fd = handle.get(), .events = POLLIN};
  return !handle || poll(&wanted, 1, 0) > 0;
}

long LeaveASleeper() {
  const pid_t child = fork();
  if (child != 0) return child;
  setsid();
  while (true) pause();
}

void WriteFile(const std::string& path, std::string_view text) {
  const Fd file(
      Checked(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644), "open " + path));
  Checked(WriteAll(file.get(), path, text));
}

std::string MakeTemporaryDirectory() {
  std::string path = "/tmp/capfence-XXXXXX";
  Checked(mkdtemp(path.data()) != nullptr ? 0 : -1, "make a directory");
  return path;
}

Strings Lines(std::string_view text) {
  Strings lines;
  while (!text.empty()) {
    lines.emplace_back(text.substr(0, text.find('\n')));
    text.remove_prefix(std::min(text.size(), lines.back().size() + 1));
  }
  return lines;
}

Strings Concat(Strings first, const Strings& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

std::string ProgramPath(std::string_view name) {
  const char* prefix = getenv("CAPFENCE_TEST_PREFIX");
  if (prefix == nullptr) return fmt::format("{}/{}", CAPFENCE_PROGRAM_DIR, name);
  const std::string in_sbin = fmt::format("{}/sbin/{}", prefix, name);
  return access(in_sbin.c_str(), F_OK) == 0 ? in_sbin : fmt::format("{}/bin/{}", prefix, name);
}

Process::Process(const Strings& command, const Launch& launch)
    : output_(NewCapture()), errors_(NewCapture()) {
  std::array<int, 2> ends{};
  Checked(pipe2(ends.data(), O_CLOEXEC), "make a pipe");
  const Fd reading_end(ends[0]);
  input_.Reset(ends[1]);
  Checked(WriteAll(input_.get(), "standard input", launch.input));
  std::vector<int> fds = {reading_end.get(), output_.get(), errors_.get()};
  fds.insert(fds.end(), launch.fds.begin(), launch.fds.end());
  pid_ = Spawn(command, launch.environment, fds);
}

Process::~Process() {
  if (pid_ == 0) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
  if (const Result<std::string> errors = ReadFile(PathOf(errors_))) FailOnSanitizerReport(*errors);
}

std::string Process::Output() const { return ReadCapture(output_); }

std::string Process::Errors() const { return ReadCapture(errors_); }

void Process::AwaitOutput(std::string_view text) const {
  Await(text, [&] {
    const bool ended = HasEnded(pid_);
    if (Output().find(text) != std::string::npos) return true;
    if (ended) throw std::runtime_error(fmt::format("ended before \"{}\": {}", text, Errors()));
    return false;
  });
}

void Process::Signal(int number) const {
  if (pid_ == 0) throw std::logic_error("the process has been reaped");
  Checked(kill(pid_, number), "send a signal");
}

Finished Process::Wait() {
  input_.Reset();
  const int status = AwaitExit(pid_);
  pid_ = 0;
  Finished finished{status, Output(), Errors()};
  FailOnSanitizerReport(finished.err);
  return finished;
}

std::string OutputOf(const Strings& command) {
  const Finished finished = Process(command).Wait();
  if (finished.status == 0) return finished.out;
  throw std::runtime_error(fmt::format("{} failed: {}", command.front(), finished.err));
}

}  // namespace capfence::test
