#include <libaudit.h>
#include <poll.h>
#include <spdlog/spdlog.h>

#include <memory>

#include "audit/forwarder.h"
#include "audit/record.h"
#include "audit/wording.h"
#include "base/fd.h"

namespace capfence::audit {
namespace {

namespace json = boost::json;

// The kernel cuts a message at 8,560 bytes, and libaudit's `exe` and `res` come after ours.
constexpr size_t kLongestMessage = 7000;
constexpr int kStatusTimeoutMs = 5000;

// ausearch finds fields with strstr, even inside quotes. So `=` must go too, which libaudit's own
// encoding would keep.
std::string EscapeField(std::string_view text) {
  constexpr std::string_view kSyntax = "\"'=,";
  std::string escaped;
  for (const char c : text) {
    const bool plain = c > ' ' && c <= '~' && kSyntax.find(c) == std::string_view::npos;
    escaped += plain ? std::string(1, c) : fmt::format("\\x{:02x}", static_cast<uint8_t>(c));
  }
  return escaped;
}

std::string EscapeList(const json::value& value) {
  std::string list;
  for (const std::string& item : ItemsOf(value))
    list += (list.empty() ? "" : ",") + EscapeField(item);
  return list;
}

// The prefix keeps the tools from reading `capability`, `mode` or `code` as the kernel's.
std::string MessageWithin(const json::object& record, size_t longest_value) {
  std::string message = "op=" + EscapeField(TextIn(record, "event"));
  std::string truncated;
  for (const auto& field : record) {
    const std::string key = field.key();
    if (key == "event" || key == "version" || key == "prev") continue;
    const std::string name =
        key == "expires" ? "expiry" : EscapeField(key);  // Or "res=" would match.
    std::string value = EscapeList(field.value());
    if (value.size() > longest_value) {
      value.resize(longest_value);
      truncated += (truncated.empty() ? "" : ",") + name;
    }
    message += fmt::format(" cf_{0}={2}{1}{2}", name, value, field.value().is_number() ? "" : "\"");
  }
  return truncated.empty() ? message : fmt::format("{} cf_truncated=\"{}\"", message, truncated);
}

Result<Fd> Connect() {
  Fd socket(audit_open());
  if (!socket) return FailErrno("connect to Linux audit");
  return socket;
}

// Empty if this process may not ask. The reply and its acknowledgement come in either order, so
// each question has a socket of its own.
Result<std::optional<audit_status>> AskStatus() {
  CF_ASSIGN(const Fd socket, Connect());
  const int asked = audit_request_status(socket.get());
  if (asked == -EPERM) return std::optional<audit_status>();
  if (asked < 0) return MakeSystemFailure(-asked, "ask for the status of Linux audit");
  pollfd wanted{.fd = socket.get(), .events = POLLIN};
  audit_reply reply{};
  while (poll(&wanted, 1, kStatusTimeoutMs) > 0 &&
         audit_get_reply(socket.get(), &reply, GET_REPLY_NONBLOCKING, 0) > 0) {
    if (reply.type == AUDIT_GET) return std::optional(*reply.status);
  }
  return Fail(Code::kSystem, "Linux audit does not give its status");
}

// The kernel accepts a message even if it has nowhere to put it.
Result<> Send(const Fd& socket, const json::object& record) {
  CF_ASSIGN(const std::optional<audit_status> status, AskStatus());
  if (status && status->pid == 0) return Fail(Code::kSystem, "auditd is not running");
  if (status && status->enabled == 0) return Fail(Code::kSystem, "Linux audit is disabled");
  const std::string message = LinuxAuditMessage(record);
  const int succeeded = OutcomeOf(record) == Outcome::kDone ? 1 : 0;
  if (audit_log_user_message(socket.get(), AUDIT_TRUSTED_APP, message.c_str(), nullptr, nullptr, "",
                             succeeded) <= 0) {
    return FailErrno("send to Linux audit");
  }
  return {};
}

}  // namespace

std::string LinuxAuditMessage(const json::object& record) {
  for (size_t longest_value = kLongestMessage;; longest_value = longest_value * 3 / 4) {
    std::string message = MessageWithin(record, longest_value);
    if (message.size() <= kLongestMessage || longest_value == 0) return message;
  }
}

Result<Sink> OpenLinuxAudit() {
  CF_ASSIGN(const std::optional<audit_status> status, AskStatus());
  if (!status) {
    spdlog::warn("without CAP_AUDIT_CONTROL, Linux audit loses what is sent while auditd is down");
  }
  CF_ASSIGN(Fd socket, Connect());
  return Sink([shared = std::make_shared<Fd>(std::move(socket))](const json::object& record) {
    return Send(*shared, record);
  });
}

}  // namespace capfence::audit
