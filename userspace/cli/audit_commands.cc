#include <algorithm>
#include <boost/json/serialize.hpp>
#include <chrono>
#include <thread>

#include "base/text.h"
#include "cli/commands.h"

namespace capfence::cli {
namespace {

namespace json = boost::json;

constexpr std::chrono::milliseconds kFollowInterval{100};

// A sandbox chooses some of these values, so none may pass for the start of another field.
std::string RecordValue(const json::value& value) {
  std::string text = Show(value);
  if (!text.empty() && text.find_first_of(" \"=") == std::string::npos) return text;
  return json::serialize(json::string_view(text));
}

std::string RecordLine(const json::object& record) {
  constexpr std::string_view kNotFields[] = {"seq", "time", "event", "version"};
  std::string line =
      fmt::format("{} {} {}", Show(record, "seq"), Show(record, "time"), Show(record, "event"));
  for (const auto& field : record) {
    const json::value& value = field.value();
    if (std::ranges::count(kNotFields, std::string_view(field.key())) != 0) continue;
    if (value.is_null() || (value.is_array() && value.get_array().empty())) continue;
    line += fmt::format(" {}={}", Printable(field.key()), RecordValue(value));
  }
  return line + '\n';
}

// Once the daemon has answered, a follower waits for it to come back.
Result<json::object> FetchPage(const Client& client, const Target& target, bool patient) {
  Result<json::object> page = client.Get(target);
  for (bool told = false; patient && !page && page.error().code == Code::kNoDaemon; told = true) {
    if (!told) PrintToStderr("capfence: the daemon has gone; waiting for it\n");
    std::this_thread::sleep_for(kFollowInterval);
    page = client.Get(target);
  }
  return page;
}

}  // namespace

Result<> StreamAudit(const Client& client, const Arguments& arguments, bool as_json) {
  uint64_t after = arguments.after.value_or(0);
  for (bool first = true;; first = false) {
    Target target("/v1/audit");
    target.Query("after", std::to_string(after));
    target.Query("sandbox", arguments.sandbox).Query("group", arguments.group);
    CF_ASSIGN(const json::object page, FetchPage(client, target, arguments.follow && !first));
    for (const json::object* record : ObjectsAt(page, "records")) {
      CF_TRY(Print(as_json ? JsonLine(*record) : RecordLine(*record)));
    }
    after = NumberAt(page, "next");
    if (FlagAt(page, "more")) continue;
    if (!arguments.follow) return {};
    std::this_thread::sleep_for(kFollowInterval);
  }
}

Result<Report> VerifyAudit(const Client&, const Arguments&) { return Fail(Code::kSystem, "TODO"); }

}  // namespace capfence::cli
