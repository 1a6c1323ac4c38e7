// Who is asking. graph/authorize.h says what each may do.
#pragma once

#include <string>

#include "graph/model.h"

namespace capfence {

class Principal {
 public:
  enum class Kind : uint8_t {
    kOperator,  // Root, outside every sandbox.
    kUser,      // Any other user, outside every sandbox.
    kAgent,     // A task in a sandbox, or the guest of a microVM that is bound to one.
    kDaemon,    // capfenced itself: its upkeep, and what the fleet's log tells it to do.
  };

  static Principal Operator() { return Principal(Kind::kOperator); }
  static Principal User() { return Principal(Kind::kUser); }
  static Principal Daemon() { return Principal(Kind::kDaemon); }
  static Principal Agent(const Sandbox& sandbox) {
    return Principal(Kind::kAgent, sandbox.id, sandbox.name);
  }

  Kind kind() const { return kind_; }
  bool is_agent() const { return kind_ == Kind::kAgent; }
  // An agent's sandbox. For the others, 0 and empty.
  SandboxId sandbox() const { return sandbox_; }
  const std::string& name() const { return name_; }

  // Adds the fields that name it in an audit record.
  void AddTo(std::vector<Fact>& facts) const {
    if (is_agent()) facts.push_back({"caller", name_});
  }

 private:
  explicit Principal(Kind kind, SandboxId sandbox = 0, std::string name = "")
      : kind_(kind), sandbox_(sandbox), name_(std::move(name)) {}

  Kind kind_;
  SandboxId sandbox_;
  std::string name_;
};

}  // namespace capfence
