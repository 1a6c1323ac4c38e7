// A real capfenced in folders of its own, and its API.
#pragma once

#include <boost/json/array.hpp>
#include <boost/json/object.hpp>
#include <boost/json/value.hpp>
#include <csignal>
#include <cstdint>
#include <optional>
#include <ostream>
#include <string>
#include <string_view>
#include <vector>

#include "kernel/entry.h"
#include "tests/guest/harness/process.h"

namespace capfence::test {

using Fields = boost::json::object;

boost::json::array List(const Strings& items);

// A JSON object to read. Asking for a field that it lacks throws.
class Json {
 public:
  Json() = default;
  explicit Json(Fields fields) : fields_(std::move(fields)) {}
  static Json Parse(std::string_view text);

  bool Has(std::string_view key) const { return fields_.contains(key); }
  const boost::json::value& operator[](std::string_view key) const;
  std::string Text(std::string_view key) const;
  uint64_t Number(std::string_view key) const;
  Strings Texts(std::string_view key) const;
  std::vector<Json> Objects(std::string_view key) const;

  // The `code` of an error, or "ok".
  std::string Code() const { return Has("code") ? Text("code") : "ok"; }
  // Throws if this is an error.
  Json Ok() const;
  std::string Dump() const;

  friend std::ostream& operator<<(std::ostream& out, const Json& json) {
    return out << json.Dump();
  }

 private:
  Fields fields_;
};

struct HttpReply {
  uint64_t status = 0;
  std::string head;
  Json body;
};

std::string RequestText(std::string_view method, std::string_view target,
                        std::string_view body = "", std::string_view headers = "");
HttpReply ReadReply(const Fd& connection);
std::string RouteOf(std::string_view sandbox);

struct Held {
  explicit Held(const Json& capability);

  std::string id;
  std::string token;
  std::string cls;
};

// A line of the pinned `tasks` file.
struct TaggedTask {
  pid_t pid = 0;
  pid_t tid = 0;
  uint64_t sandbox_id = 0;
  uint64_t epoch = 0;
  uint64_t filter_epoch = 0;
  bool enforced = true;
};

struct Admission {
  Ticket ticket;
  std::string filter;
};

class Daemon {
 public:
  enum class Initially { kRunning, kStopped };

  explicit Daemon(Strings flags = {}, Initially initially = Initially::kRunning);
  Daemon(const Daemon&) = delete;
  Daemon& operator=(const Daemon&) = delete;
  ~Daemon();

  Strings Command() const;
  // For every later start: a command that runs the daemon, such as nsenter, and other flags.
  void Configure(Strings wrapper, Strings flags);
  void Start();
  Finished Stop(int signal = SIGTERM);
  const Process& process() const { return *process_; }
  bool IsRunning() const { return process_ && !HasEnded(process_->pid()); }

  const std::string& directory() const { return directory_; }
  const std::string& pin_dir() const { return pin_dir_; }
  std::string SocketPath() const { return directory_ + "/run/admin.sock"; }
  std::string AgentSocketPath() const { return directory_ + "/run/agent.sock"; }
  std::vector<TaggedTask> Tasks() const;

  // The real CLI, pointed at this daemon.
  Process StartCli(const Strings& arguments, Launch launch = {}) const;
  Finished Cli(const Strings& arguments, const Launch& launch = {}) const;
  // A command that runs `script` in a shell, where "$@" is the CLI with these arguments.
  Strings CliInShell(const std::string& script, const Strings& arguments) const;

  // Requests that may be refused. HTTP is spelt out here, so that a test can also get it wrong.
  HttpReply Exchange(std::string_view bytes) const;
  HttpReply Request(std::string_view method, std::string_view target,
                    std::string_view body = "") const;
  Json Get(std::string_view target) const;
  Json Post(std::string_view target, const Fields& body) const;
  Json TryPublish(std::string_view rules, Fields options = {}) const;
  Json TryApply(std::string_view rules, Fields options = {}) const;
  Json TryCreate(std::string_view name, Fields options = {}) const;
  Json TryMint(std::string_view sandbox, std::string_view cls, const Strings& scopes = {},
               Fields terms = {}) const;
  Json TryDelegate(std::string_view token, std::string_view to, Fields options = {}) const;
  Json TryRemint(std::string_view token, std::string_view sandbox) const;
  Json Verify(std::string_view token) const;

  // Requests that must succeed. Those that take rules return the new epoch.
  uint64_t Apply(std::string_view rules) const;
  uint64_t ForcePublish(std::string_view rules) const;
  Json Create(std::string_view name, Fields options = {}) const;
  Held Mint(std::string_view sandbox, std::string_view cls, const Strings& scopes = {},
            Fields terms = {}) const;
  // Returns a capability that has expired.
  Held MintExpired(std::string_view sandbox, std::string_view cls, const Strings& scopes = {},
                   Fields terms = {}) const;
  Held Delegate(const Held& parent, std::string_view to, Fields options = {}) const;
  Json Revoke(const Held& capability) const;
  // destroy, suspend, resume or rebind.
  Json Act(std::string_view action, std::string_view sandbox) const;
  Json Show(std::string_view sandbox) const;
  Admission AskToEnter(std::string_view sandbox) const;
  uint64_t Fence() const;
  // The fence and every epoch, sandbox and capability, for telling that nothing has changed.
  std::string State() const;
  void DestroyAll() const;

  // The audit records that no earlier call of either has passed.
  std::vector<Json> TakeRecords();
  std::vector<Json> TakeRecords(std::string_view event);

 private:
  void Unload();

  Strings wrapper_;
  Strings flags_;
  std::string directory_;
  std::string pin_dir_;
  std::optional<Process> process_;
  uint64_t taken_ = 0;
};

}  // namespace capfence::test
