// Programs that a test starts, and the ways in which the harness waits and fails.
//
// The harness throws when a step that a test only relies on goes wrong. GoogleTest reports that as
// a failure of the test.
#pragma once

#include <sys/types.h>

#include <functional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "base/clock.h"
#include "base/error.h"
#include "base/fd.h"

namespace capfence::test {

using Strings = std::vector<std::string>;

// Returns the result of a call that sets errno, unless that is negative.
int Checked(long result, std::string_view action);

template <typename T>
T Checked(Result<T> result) {
  if (!result) throw std::runtime_error(result.error().detail);
  if constexpr (!std::is_void_v<T>) return std::move(*result);
}

// These give up after three minutes, which only turns a hang into a failure.
void Await(std::string_view what, const std::function<bool()>& condition);
void AwaitReadable(int fd, std::string_view what);
void AwaitBootTime(BootTime time);

// Reaps a child. Gives its exit status, or minus the signal that ended it.
int AwaitExit(pid_t child);
// Also true of a zombie.
bool HasEnded(pid_t pid);
// Forks a child that sleeps for good in a session of its own. Returns as fork does.
long LeaveASleeper();

void WriteFile(const std::string& path, std::string_view text);
std::string MakeTemporaryDirectory();
Strings Lines(std::string_view text);
Strings Concat(Strings first, const Strings& second);

// The path of capfence or capfenced: in the build, or under $CAPFENCE_TEST_PREFIX if that is set.
std::string ProgramPath(std::string_view name);

struct Launch {
  Strings environment;   // Besides the test's own.
  std::string input;     // Standard input stays open after this, until Wait.
  std::vector<int> fds;  // The program gets them as 3, 4 and so on.
};

struct Finished {
  int status = 0;  // As from AwaitExit.
  std::string out;
  std::string err;
};

// Killed, if it still runs, when this goes out of scope.
class Process {
 public:
  explicit Process(const Strings& command, const Launch& launch = {});
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  pid_t pid() const { return pid_; }
  std::string Output() const;
  std::string Errors() const;
  void AwaitOutput(std::string_view text) const;
  void Signal(int number) const;
  Finished Wait();

 private:
  pid_t pid_ = 0;
  Fd input_;
  Fd output_;
  Fd errors_;
};

// The standard output of a command that must succeed.
std::string OutputOf(const Strings& command);

}  // namespace capfence::test
