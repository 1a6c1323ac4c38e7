// People with accounts on the guest, who use capfence without sudo.
#pragma once

#include "tests/guest/harness/daemon.h"

namespace capfence::test {

// The account lasts, but its home starts empty each time that one of these is made.
class Account {
 public:
  enum class Group : uint8_t { kMember, kOutsider };
  Account(const Daemon& daemon, std::string name, Group group = Group::kMember);

  const std::string& name() const { return name_; }
  const std::string& home() const { return home_; }
  uid_t uid() const { return uid_; }

  // A script for bash, run in the home as after a login, with `capfence` on its PATH.
  Strings Command(const std::string& script) const;
  Finished Run(const std::string& script) const { return Process(Command(script)).Wait(); }
  // Its standard output and error, in the order in which they were written.
  std::string Transcript(const std::string& script) const {
    return Run("exec 2>&1\n" + script).out;
  }

 private:
  const Daemon& daemon_;
  std::string name_;
  std::string home_;
  uid_t uid_ = 0;
};

// While this exists, the test's requests to any daemon are those of this uid, on agent.sock.
class CallingAs {
 public:
  explicit CallingAs(uid_t uid) : earlier_(std::exchange(current_, uid)) {}
  CallingAs(const CallingAs&) = delete;
  CallingAs& operator=(const CallingAs&) = delete;
  ~CallingAs() { current_ = earlier_; }

  static uid_t uid() { return current_; }

 private:
  static inline uid_t current_ = 0;
  uid_t earlier_;
};

// The uid in a name such as "agent@alice/child", or 0 for a sandbox of the operator's.
uid_t OwnerOf(std::string_view sandbox);

}  // namespace capfence::test
