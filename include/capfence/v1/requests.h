// The requests that have optional fields. A constructor takes the required ones.
#pragma once

#include <capfence/v1/object.h>

#include <chrono>

namespace capfence::v1 {

struct Terms : Builder<Terms> {
  Terms() {}
  Terms& Except(Strings scopes) { return With("except", std::move(scopes)); }
  Terms& Ttl(std::string duration) { return With("ttl", std::move(duration)); }  // As in "1h30m".
  Terms& Ttl(std::chrono::milliseconds ttl) { return Ttl(std::to_string(ttl.count()) + "ms"); }
  Terms& Delegable(bool on) { return With("delegable", on); }
};

struct NewSandbox : Builder<NewSandbox> {
  NewSandbox() {}  // The daemon names it.
  explicit NewSandbox(std::string name) { Name(std::move(name)); }
  NewSandbox& Name(std::string name) { return With("name", std::move(name)); }
  NewSandbox& Group(std::string group) { return With("group", std::move(group)); }
  NewSandbox& Epoch(std::uint64_t epoch) { return With("epoch", epoch); }
  NewSandbox& Profiles(Strings names) { return With("profiles", std::move(names)); }
  NewSandbox& Grants(Strings grants) { return With("grants", std::move(grants)); }  // CLASS=SCOPE.
  NewSandbox& ReadOnly(Strings paths) { return With("read_only", std::move(paths)); }
  NewSandbox& ReadWrite(Strings paths) { return With("read_write", std::move(paths)); }
  NewSandbox& Scratch(bool on = true) { return With("scratch", on); }
  NewSandbox& PrivateNet(bool on = true) { return With("private_net", on); }
  NewSandbox& Base(bool on) { return With("base", on); }
  NewSandbox& Learn(bool on = true) { return With("learn", on); }
  NewSandbox& EndsWithCaller(bool on = true) { return With("ends_with_caller", on); }
  NewSandbox& MaxTasks(std::uint64_t threads) { return With("max_tasks", threads); }
  NewSandbox& MaxMemoryBytes(std::uint64_t bytes) { return With("max_memory_bytes", bytes); }
  NewSandbox& MaxMillicpus(std::uint64_t thousandths) { return With("max_millicpus", thousandths); }
  NewSandbox& On(const Terms& terms) { return WithAll(terms); }
};

// With neither a CID nor a path, it ends the sandbox's binding.
struct VsockBinding : Builder<VsockBinding> {
  VsockBinding() {}
  VsockBinding& Cid(std::uint64_t cid) { return With("cid", cid); }
  VsockBinding& Path(std::string path) { return With("path", std::move(path)); }
  // Whom the guest uses host files as.
  VsockBinding& User(std::uint64_t uid, std::uint64_t gid) {
    return With("uid", uid).With("gid", gid);
  }
};

struct NewCapability : Builder<NewCapability> {
  NewCapability(std::string sandbox, std::string class_name) {
    With("sandbox", std::move(sandbox)).With("class", std::move(class_name));
  }
  NewCapability& Scopes(Strings scopes) { return With("scopes", std::move(scopes)); }
  NewCapability& On(const Terms& terms) { return WithAll(terms); }
};

struct Delegation : Builder<Delegation> {
  Delegation(std::string token_or_id, std::string receiver) {
    Token(std::move(token_or_id)).With("to", std::move(receiver));
  }
  Delegation& Token(std::string token_or_id) { return With("token", std::move(token_or_id)); }
  Delegation& Scopes(Strings scopes) { return With("scopes", std::move(scopes)); }
  Delegation& Remint(bool on = true) { return With("remint", on); }
  Delegation& On(const Terms& terms) { return WithAll(terms); }
};

// The sandboxes that an action is for.
class Selection : public Builder<Selection> {
 public:
  static Selection Named(Strings names) { return Selection().With("names", std::move(names)); }
  static Selection OfGroup(std::string group) {
    return Selection().With("group", std::move(group));
  }

 private:
  Selection() = default;
};

struct Rebinding : Builder<Rebinding> {
  explicit Rebinding(const Selection& sandboxes) { WithAll(sandboxes); }
  Rebinding& Epoch(std::uint64_t epoch) { return With("epoch", epoch); }
  Rebinding& KeepFilters(bool on = true) { return With("keep_filters", on); }
};

struct PolicyFile : Builder<PolicyFile> {
  explicit PolicyFile(std::string text) { With("text", std::move(text)); }
  PolicyFile& Name(std::string name) { return With("file", std::move(name)); }  // For messages.
};

struct Publication : Builder<Publication> {
  explicit Publication(const PolicyFile& policy) { WithAll(policy); }
  Publication& Apply(bool on = true) { return With("apply", on); }  // Moves every sandbox to it.
  Publication& Epoch(std::uint64_t epoch) { return With("epoch", epoch); }
  Publication& IfEpoch(std::uint64_t latest) { return With("if_epoch", latest); }
  Publication& Force(bool on = true) { return With("force", on); }
  Publication& KeepFilters(bool on = true) { return With("keep_filters", on); }
};

struct Comparison : Builder<Comparison> {
  explicit Comparison(const PolicyFile& policy) { WithAll(policy); }
  Comparison& Epoch(std::uint64_t epoch) { return With("epoch", epoch); }
};

struct AuditQuery : Builder<AuditQuery> {
  AuditQuery() {}
  AuditQuery& After(std::uint64_t seq) { return With("after", seq); }
  AuditQuery& Sandbox(std::string name) { return With("sandbox", std::move(name)); }
  AuditQuery& Group(std::string group) { return With("group", std::move(group)); }
};

}  // namespace capfence::v1
