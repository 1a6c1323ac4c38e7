#include "tests/guest/harness/daemon.h"

#include <gtest/gtest.h>
#include <sys/stat.h>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <sstream>

#include <sys/prctl.h>
#include <sys/syscall.h>
#include "base/encoding.h"
#include "base/files.h"
#include "tests/guest/harness/account.h"
#include "tests/guest/harness/defaults.h"
#include "tests/guest/harness/sockets.h"

namespace capfence::test {
namespace {

constexpr std::string_view kEndOfHead = "\r\n\r\n";

size_t ContentLength(const std::string& head) {
  constexpr std::string_view kHeader = "Content-Length: ";
  const size_t start = head.find(kHeader);
  if (start == std::string::npos) throw std::runtime_error("no Content-Length in " + head);
  return std::stoul(head.substr(start + kHeader.size()));
}

void ReceiveMore(const Fd& connection, std::string& bytes) {
  const std::string more = ReceiveFrom(connection.get());
  if (more.empty()) throw std::runtime_error("the daemon hung up after: " + bytes);
  bytes += more;
}

std::string ReadChunks(const Fd& connection, std::string bytes) {
  std::string body;
  for (size_t size = 1; size > 0;) {
    while (bytes.find('\n') == std::string::npos) ReceiveMore(connection, bytes);
    size = std::stoul(bytes, nullptr, 16);
    bytes.erase(0, bytes.find('\n') + 1);
    while (bytes.size() < size + 2) ReceiveMore(connection, bytes);
    body += bytes.substr(0, size);
    bytes.erase(0, size + 2);
  }
  return body;
}

}  // namespace

HttpReply ReadReply(const Fd& connection) {
  std::string bytes;
  while (bytes.find(kEndOfHead) == std::string::npos) ReceiveMore(connection, bytes);
  const std::string head = bytes.substr(0, bytes.find(kEndOfHead) + kEndOfHead.size());
  bytes.erase(0, head.size());
  if (head.find("chunked") != std::string::npos) {
    bytes = ReadChunks(connection, bytes);
  } else {
    while (bytes.size() < ContentLength(head)) ReceiveMore(connection, bytes);
  }
  return {std::stoul(head.substr(head.find(' '))), head, Json::Parse(bytes)};
}

std::string RequestText(std::string_view method, std::string_view target, std::string_view body,
                        std::string_view headers) {
  return fmt::format(
      "{} {} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
      "{}Content-Length: {}\r\n\r\n{}",
      method, target, headers, body.size(), body);
}

std::string RouteOf(std::string_view sandbox) {
  std::string route = "/v1/sandboxes/";
  for (const char c : sandbox) route += c == '/' ? "%2F" : std::string(1, c);
  return route;
}

boost::json::array List(const Strings& items) {
  boost::json::array list;
  for (const std::string& item : items) list.emplace_back(item);
  return list;
}

Json Json::Parse(std::string_view text) {
  boost::json::error_code error;
  const boost::json::value value = boost::json::parse(text, error);
  if (!value.is_object()) throw std::runtime_error("not one JSON object: " + std::string(text));
  return Json(value.as_object());
}

const boost::json::value& Json::operator[](std::string_view key) const {
  if (!Has(key)) throw std::runtime_error(fmt::format("no \"{}\" in {}", key, Dump()));
  return fields_.at(key);
}

std::string Json::Text(std::string_view key) const { return std::string((*this)[key].as_string()); }

uint64_t Json::Number(std::string_view key) const { return (*this)[key].to_number<uint64_t>(); }

Strings Json::Texts(std::string_view key) const {
  Strings texts;
  for (const auto& item : (*this)[key].as_array()) texts.emplace_back(item.as_string());
  return texts;
}

std::vector<Json> Json::Objects(std::string_view key) const {
  std::vector<Json> objects;
  for (const auto& item : (*this)[key].as_array()) objects.emplace_back(item.as_object());
  return objects;
}

Json Json::Ok() const {
  if (Has("code")) throw std::runtime_error("refused: " + Dump());
  return *this;
}

std::string Json::Dump() const { return boost::json::serialize(fields_); }

Held::Held(const Json& capability)
    : id(capability.Ok().Text("id")),
      token(capability["token"].is_null() ? "" : capability.Text("token")),
      cls(capability.Text("class")) {}

Daemon::Daemon(Strings flags, Initially initially)
    : flags_(std::move(flags)),
      directory_(MakeTemporaryDirectory()),
      pin_dir_("/sys/fs/bpf" + directory_.substr(directory_.rfind('/'))) {
  // As /run is, so that any user reaches agent.sock.
  Checked(chmod(directory_.c_str(), 0755), "open up " + directory_);
  if (initially == Initially::kRunning) Start();
}

Daemon::~Daemon() {
  try {
    if (IsRunning()) Unload();
  } catch (const std::exception& error) {
    ADD_FAILURE() << "cannot unload the daemon: " << error.what();
  }
}

// Pins that stayed would slow down every later test.
void Daemon::Unload() {
  process_->Signal(SIGCONT);
  DestroyAll();
  Await("the last task to go", [&] { return Get("/v1/status").Number("tasks") == 0; });
  const Finished stopped = Stop();
  EXPECT_EQ(stopped.status, 0) << stopped.err;
  OutputOf(Concat(Command(), {"--unload"}));
}

Strings Daemon::Command() const {
  return Concat({ProgramPath("capfenced"), "--state-dir", directory_ + "/state", "--run-dir",
                 directory_ + "/run", "--log-dir", directory_ + "/log", "--pin-dir", pin_dir_},
                flags_);
}

void Daemon::Configure(Strings wrapper, Strings flags) {
  wrapper_ = std::move(wrapper);
  flags_ = std::move(flags);
}

void Daemon::Start() {
  process_.emplace(Concat(wrapper_, Command()));
  Await("the daemon's socket", [&] {
    if (!IsRunning()) throw std::runtime_error("the daemon ended: " + process_->Errors());
    const Fd connection(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
    return ConnectPath(connection.get(), SocketPath()) == 0;
  });
  Get("/v1/status").Ok();
}

Finished Daemon::Stop(int signal) {
  process_->Signal(signal);
  Finished finished = process_->Wait();
  process_.reset();
  return finished;
}

std::vector<TaggedTask> Daemon::Tasks() const {
  std::istringstream text(Checked(ReadFile(pin_dir_ + "/tasks")));
  std::string heading;
  std::getline(text, heading);
  std::vector<TaggedTask> tasks;
  TaggedTask task;
  while (text >> task.pid >> task.tid >> task.sandbox_id >> task.epoch >> task.filter_epoch >>
         task.enforced) {
    tasks.push_back(task);
  }
  if (!text.eof()) throw std::runtime_error("cannot read the tasks file: " + text.str());
  return tasks;
}

Process Daemon::StartCli(const Strings& arguments, Launch launch) const {
  launch.environment.push_back("CAPFENCE_RUN_DIR=" + directory_ + "/run");
  return Process(Concat({ProgramPath("capfence")}, arguments), launch);
}

Finished Daemon::Cli(const Strings& arguments, const Launch& launch) const {
  return StartCli(arguments, launch).Wait();
}

Strings Daemon::CliInShell(const std::string& script, const Strings& arguments) const {
  return Concat({"env", "CAPFENCE_RUN_DIR=" + directory_ + "/run", "sh", "-c", script, "sh",
                 ProgramPath("capfence")},
                arguments);
}

HttpReply Daemon::Exchange(std::string_view bytes) const {
  const uid_t caller = CallingAs::uid();
  // Only this thread changes its uid.
  Checked(syscall(SYS_setresuid, -1, caller, -1), "change uid");
  const Fd connection(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const long connected =
      ConnectPath(connection.get(), caller != 0 ? AgentSocketPath() : SocketPath());
  Checked(syscall(SYS_setresuid, -1, 0, -1), "become root again");
  if (caller != 0) prctl(PR_SET_DUMPABLE, 1);
  Checked(connected, "reach the daemon");
  // The daemon may answer and hang up before it has read everything.
  send(connection.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  return ReadReply(connection);
}

HttpReply Daemon::Request(std::string_view method, std::string_view target,
                          std::string_view body) const {
  return Exchange(RequestText(method, target, body));
}

Json Daemon::Get(std::string_view target) const { return Request("GET", target).body; }

Json Daemon::Post(std::string_view target, const Fields& body) const {
  return Request("POST", target, boost::json::serialize(body)).body;
}

Json Daemon::TryPublish(std::string_view rules, Fields options) const {
  options["text"] = PolicyWith(rules);
  return Post("/v1/epochs", options);
}

Json Daemon::TryApply(std::string_view rules, Fields options) const {
  options["apply"] = true;
  return TryPublish(rules, std::move(options));
}

Json Daemon::TryCreate(std::string_view name, Fields options) const {
  const Json given(options);
  options["name"] = name;
  options["grants"] =
      List(Concat(CommonGrants(), given.Has("grants") ? given.Texts("grants") : Strings()));
  return Post("/v1/sandboxes", options);
}

Json Daemon::TryMint(std::string_view sandbox, std::string_view cls, const Strings& scopes,
                     Fields terms) const {
  terms["sandbox"] = sandbox;
  terms["class"] = cls;
  terms["scopes"] = List(scopes);
  return Post("/v1/capabilities", terms);
}

Json Daemon::TryDelegate(std::string_view token, std::string_view to, Fields options) const {
  options["token"] = token;
  options["to"] = to;
  return Post("/v1/tokens/delegate", options);
}

Json Daemon::TryRemint(std::string_view token, std::string_view sandbox) const {
  return Post("/v1/tokens/remint", {{"token", token}, {"for", sandbox}});
}

Json Daemon::Verify(std::string_view token) const {
  return Post("/v1/tokens/verify", {{"token", token}});
}

uint64_t Daemon::Apply(std::string_view rules) const {
  return TryApply(rules).Ok().Number("epoch");
}

uint64_t Daemon::ForcePublish(std::string_view rules) const {
  return TryPublish(rules, {{"force", true}}).Ok().Number("epoch");
}

Json Daemon::Create(std::string_view name, Fields options) const {
  return TryCreate(name, std::move(options)).Ok();
}

Held Daemon::Mint(std::string_view sandbox, std::string_view cls, const Strings& scopes,
                  Fields terms) const {
  return Held(TryMint(sandbox, cls, scopes, std::move(terms)));
}

Held Daemon::MintExpired(std::string_view sandbox, std::string_view cls, const Strings& scopes,
                         Fields terms) const {
  terms["ttl"] = "1ms";
  Held held = Mint(sandbox, cls, scopes, std::move(terms));
  AwaitBootTime(BootNow() + 1'000'000);
  return held;
}

Held Daemon::Delegate(const Held& parent, std::string_view to, Fields options) const {
  return Held(TryDelegate(parent.token, to, std::move(options)));
}

Json Daemon::Revoke(const Held& capability) const {
  return Request("DELETE", "/v1/capabilities/" + capability.id).body.Ok();
}

Json Daemon::Act(std::string_view action, std::string_view sandbox) const {
  return Post(fmt::format("/v1/actions/{}", action), {{"names", List({std::string(sandbox)})}})
      .Ok();
}

Json Daemon::Show(std::string_view sandbox) const { return Get(RouteOf(sandbox)).Ok(); }

Admission Daemon::AskToEnter(std::string_view sandbox) const {
  const CallingAs owner(OwnerOf(sandbox));
  const Json reply = Post(RouteOf(sandbox) + "/launch", {}).Ok();
  return {{.pass = static_cast<uint32_t>(reply.Number("pass")),
           .sandbox_id = reply.Number("sandbox_id"),
           .slot = static_cast<uint32_t>(reply.Number("slot")),
           .epoch = reply.Number("epoch")},
          DecodeBase64Url(reply.Text("filter")).value()};
}

uint64_t Daemon::Fence() const { return Get("/v1/status").Number("fence"); }

std::string Daemon::State() const {
  std::string state = fmt::format("fence {}\n", Fence());
  const auto add = [&](std::string_view list, const Strings& keys) {
    for (const Json& item : Get(fmt::format("/v1/{}", list)).Objects(list)) {
      for (const std::string& key : keys) state += boost::json::serialize(item[key]) + " ";
      state += "\n";
    }
  };
  add("epochs", {"epoch", "latest"});
  add("sandboxes", {"id", "name", "group", "epoch", "state", "stale"});
  for (const Json& capability : Get("/v1/capabilities").Objects("capabilities")) {
    // Those of a destroyed sandbox are forgotten in the background.
    if (capability["state"] == "revoked") continue;
    state += fmt::format("{} {} {}\n", capability.Text("id"), capability.Text("state"),
                         boost::json::serialize(capability["token"]));
  }
  return state;
}

void Daemon::DestroyAll() const {
  for (const Json& sandbox : Get("/v1/sandboxes").Objects("sandboxes")) {
    // One that `run` made may end by itself meanwhile.
    const Json reply = Request("DELETE", RouteOf(sandbox.Text("name"))).body;
    if (reply.Code() != "not_found") reply.Ok();
  }
}

std::vector<Json> Daemon::TakeRecords() {
  std::vector<Json> records;
  for (bool more = true; more;) {
    const Json page = Get(fmt::format("/v1/audit?after={}", taken_));
    for (Json& record : page.Objects("records")) records.push_back(std::move(record));
    taken_ = page.Number("next");
    more = page["more"].as_bool();
  }
  return records;
}

std::vector<Json> Daemon::TakeRecords(std::string_view event) {
  std::vector<Json> records = TakeRecords();
  std::erase_if(records, [&](const Json& record) { return record.Text("event") != event; });
  return records;
}

}  // namespace capfence::test
