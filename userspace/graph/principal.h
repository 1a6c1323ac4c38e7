// Who is asking. graph/authorize.h says what each may do.
#pragma once

#include <string>

#include "graph/model.h"

namespace capfence {

class Principal {
 public:
  enum class Kind : uint8_t {
    kOperator,  // Root, outside every sandbox.
    kUser,      // A member of the users' group, outside every sandbox.
    kAgent,     // A task in a sandbox, or the guest of a microVM that is bound to one.
    kDaemon,    // capfenced itself: its upkeep, and what the fleet's log tells it to do.
  };

  static Principal Operator() { return Principal(Kind::kOperator); }
  // `account` is empty if the uid has none.
  static Principal User(uint32_t uid, std::string account) {
    return Principal(Kind::kUser, 0, std::move(account), uid);
  }
  static Principal Daemon() { return Principal(Kind::kDaemon); }
  static Principal Agent(const Sandbox& sandbox) {
    return Principal(Kind::kAgent, sandbox.id, sandbox.name, sandbox.owner);
  }

  Kind kind() const { return kind_; }
  bool is_agent() const { return kind_ == Kind::kAgent; }
  bool is_user() const { return kind_ == Kind::kUser; }
  SandboxId sandbox() const { return sandbox_; }     // An agent's. For the others, 0.
  const std::string& name() const { return name_; }  // Of that sandbox, or of a user's account.
  uint32_t owner() const { return owner_; }          // Of what it makes: a user's uid, or 0.

  // Adds the fields that name it in an audit record.
  void AddTo(std::vector<Fact>& facts) const {
    if (is_agent()) facts.push_back({"caller", name_});
    if (is_user()) facts.push_back({"caller_uid", owner_});
  }

 private:
  explicit Principal(Kind kind, SandboxId sandbox = 0, std::string name = "", uint32_t owner = 0)
      : kind_(kind), sandbox_(sandbox), name_(std::move(name)), owner_(owner) {}

  Kind kind_;
  SandboxId sandbox_;
  std::string name_;
  uint32_t owner_;
};

}  // namespace capfence
