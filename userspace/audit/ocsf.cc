// Records as events of the Open Cybersecurity Schema Framework.
#include <algorithm>
#include <array>
#include <ctime>

#include "audit/record.h"
#include "audit/wording.h"
#include "base/text.h"
#include "graph/change.h"

namespace capfence::audit {
namespace {

namespace json = boost::json;

constexpr std::string_view kSchemaVersion = "1.5.0";
constexpr int kUnknown = 0;
constexpr int kOther = 99;

// A value of one of OCSF's enumerations.
struct Term {
  int id;
  std::string_view caption;
};

constexpr Term kBaseEvent{0, "Base Event"};
constexpr Term kFileSystemActivity{1001, "File System Activity"};
constexpr Term kKernelActivity{1003, "Kernel Activity"};
constexpr Term kEntityManagement{3004, "Entity Management"};
constexpr Term kNetworkActivity{4001, "Network Activity"};
constexpr Term kHttpActivity{4002, "HTTP Activity"};
constexpr Term kApplicationLifecycle{6002, "Application Lifecycle"};

struct Management {
  std::string_view event;
  Term activity;
  std::string_view field;  // The one that names the entity, and whose name is the entity's type.
};

// Besides commits.
constexpr auto kManagement = std::to_array<Management>({
    {"launch", {kOther, "Launch"}, "sandbox"},
    {"paused", {kOther, "Pause"}, "sandbox"},
    {"unpaused", {kOther, "Unpause"}, "sandbox"},
    {"export", {kOther, "Export"}, "capability"},
    {"delegation_refused", {kOther, "Delegate"}, "capability"},
    {"remint", {kOther, "Re-mint"}, "capability"},
});

Term ActivityOf(Effect effect) {
  switch (effect) {
    case Effect::kCreates:
      return {1, "Create"};
    case Effect::kUpdates:
      return {3, "Update"};
    case Effect::kDeletes:
      return {4, "Delete"};
    case Effect::kSuspends:
      return {12, "Suspend"};
    case Effect::kResumes:
      break;
  }
  return {13, "Resume"};
}

std::optional<Management> ManagementOf(std::string_view event) {
  for (uint8_t kind = 0; !TraitsOf(ChangeKind{kind}).event.empty(); ++kind) {
    const auto [name, effect, subject, needs] = TraitsOf(ChangeKind{kind});
    if (name == event) return Management{name, ActivityOf(effect), subject};
  }
  const auto* other = std::ranges::find(kManagement, event, &Management::event);
  return other != kManagement.end() ? std::optional(*other) : std::nullopt;
}

json::object EventOf(Term cls, Term activity) {
  return {{"class_uid", cls.id},
          {"class_name", cls.caption},
          {"category_uid", cls.id / 1000},
          {"activity_id", activity.id},
          {"activity_name", activity.caption},
          {"type_uid", cls.id * 100 + activity.id}};
}

json::object Product(std::string_view version) {
  return {{"name", "capfence"}, {"vendor_name", "capfence"}, {"version", version}};
}

int64_t MillisecondsOf(const std::string& time) {
  tm parts{};
  const char* fraction = strptime(time.c_str(), "%Y-%m-%dT%H:%M:%S.", &parts);
  if (fraction == nullptr) return 0;
  const uint64_t milliseconds = ParseUnsigned(std::string_view(fraction).substr(0, 3)).value_or(0);
  return timegm(&parts) * 1000 + static_cast<int64_t>(milliseconds);
}

json::object FileAccess(std::string_view cls, std::string_view path) {
  const Term activity = cls == "fs:read"    ? Term{2, "Read"}
                        : cls == "fs:write" ? Term{3, "Update"}
                                            : Term{kOther, "Execute"};
  const std::string_view name = path.ends_with('/') ? path : path.substr(path.rfind('/') + 1);
  json::object event = EventOf(kFileSystemActivity, activity);
  event["file"] = json::object{{"name", name}, {"path", path}, {"type_id", kUnknown}};
  return event;
}

// A Unix socket's name may look like an address, but never is one.
json::object NetworkAccess(std::string_view cls, std::string_view object) {
  json::object event =
      EventOf(kNetworkActivity, cls == "net:bind" ? Term{7, "Listen"} : Term{1, "Open"});
  json::object& endpoint = event["dst_endpoint"].emplace_object();
  const size_t colon = object.rfind(':');
  const std::optional<uint64_t> port = ParseUnsigned(object.substr(colon + 1));
  if (cls == "net:connect" && object.find_first_of(": ") == std::string_view::npos) {
    endpoint["hostname"] = object;
  } else if (cls == "unix:connect" || colon == std::string_view::npos || !port) {
    endpoint["name"] = object;
  } else {
    const std::string_view host = object.substr(0, colon);
    const bool ipv6 = host.starts_with('[');
    const bool is_address = ipv6 || host.find_first_not_of("0123456789.") == std::string_view::npos;
    endpoint[is_address ? "ip" : "hostname"] = ipv6 ? host.substr(1, colon - 2) : host;
    endpoint["port"] = *port;
  }
  return event;
}

// The object is a method and a URL, or only a host if no rule has let the sandbox connect to it.
json::object HttpAccess(std::string_view object) {
  const size_t space = object.find(" https://");
  if (space == std::string_view::npos) return NetworkAccess("net:connect", object);
  json::object event = EventOf(kHttpActivity, {kOther, object.substr(0, space)});
  event["http_request"] =
      json::object{{"url", json::object{{"url_string", object.substr(space + 1)}}}};
  return event;
}

json::object SecretAccess(std::string_view name) {
  json::object event = EventOf(kEntityManagement, {kOther, "Use"});
  event["entity"] = json::object{{"type", "secret"}, {"name", name}};
  return event;
}

json::object KernelAccess(std::string_view cls, std::string_view object) {
  const Term type = cls == "syscall" ? Term{2, "System Call"} : Term{kOther, cls};
  json::object event = EventOf(kKernelActivity, {4, "Invoke"});
  event["kernel"] = json::object{{"name", object}, {"type_id", type.id}, {"type", type.caption}};
  return event;
}

json::object Access(const json::object& record, bool denied) {
  const std::string_view cls = TextIn(record, "class");
  const std::string_view object = TextIn(record, "object");
  const bool on_network = cls == "net:connect" || cls == "net:bind" || cls == "unix:connect";
  json::object event = cls.starts_with("fs:") ? FileAccess(cls, object)
                       : cls == "net:http"    ? HttpAccess(object)
                       : cls == "secret:use"  ? SecretAccess(object)
                       : on_network           ? NetworkAccess(cls, object)
                                              : KernelAccess(cls, object);
  event["actor"].emplace_object()["process"] =
      json::object{{"pid", NumberIn(record, "pid")}, {"name", TextIn(record, "comm")}};
  event["action_id"] = denied ? 2 : 1;        // Denied or Allowed,
  event["disposition_id"] = denied ? 2 : 17;  // and Blocked or Logged.
  return event;
}

json::object Classify(const json::object& record) {
  const std::string_view name = TextIn(record, "event");
  if (name == "denied" || name == "waived") return Access(record, name == "denied");
  if (name == "start") {
    json::object event = EventOf(kApplicationLifecycle, {3, "Start"});
    event["app"] = Product(TextIn(record, "daemon_version"));
    return event;
  }
  const std::optional<Management> kind = ManagementOf(name);
  if (!kind) return EventOf(kBaseEvent, {kOther, name});
  const json::value* entity = record.if_contains(kind->field);
  json::object event = EventOf(kEntityManagement, kind->activity);
  event["entity"] = json::object{{"type", kind->field == "sandboxes" ? "sandbox" : kind->field},
                                 {"name", entity != nullptr ? Listed(*entity) : "unknown"}};
  return event;
}

json::object Metadata(const json::object& record) {
  json::object metadata = {{"version", kSchemaVersion},
                           {"product", Product(CAPFENCE_VERSION)},
                           {"profiles", json::array{"host", "security_control"}},
                           {"event_code", TextIn(record, "event")},
                           {"sequence", NumberIn(record, "seq")},
                           {"original_time", TextIn(record, "time")}};
  if (record.contains("hash")) metadata["uid"] = TextIn(record, "hash");
  return metadata;
}

}  // namespace

json::object ToOcsf(const json::object& record, std::string_view hostname) {
  const Outcome outcome = OutcomeOf(record);
  json::object event = Classify(record);
  event["time"] = MillisecondsOf(std::string(TextIn(record, "time")));
  // Informational, Low or Medium; then Success or Failure.
  event["severity_id"] = outcome == Outcome::kDone ? 1 : outcome == Outcome::kRefused ? 2 : 3;
  event["status_id"] = outcome == Outcome::kDone ? 1 : 2;
  for (const char* code : {"errno", "code"}) {
    if (record.contains(code)) event["status_code"] = TextIn(record, code);
  }
  if (record.contains("reason")) event["status_detail"] = TextIn(record, "reason");
  event["message"] = Summary(record);
  event["device"] = json::object{{"hostname", hostname}, {"type_id", kUnknown}};
  event["metadata"] = Metadata(record);
  json::object unmapped = record;
  for (const char* mapped : {"seq", "time", "event", "hash"}) unmapped.erase(mapped);
  event["unmapped"] = std::move(unmapped);
  return event;
}

}  // namespace capfence::audit
