#include "policy/seccomp_profile.h"

#include <linux/capability.h>

#include <algorithm>
#include <boost/json/parse.hpp>
#include <optional>
#include <span>

#include "base/text.h"
#include "policy/spelling.h"

namespace capfence {
namespace {

namespace json = boost::json;
using Action = SeccompProfile::Action;
using Condition = SeccompProfile::Condition;
using Rule = SeccompProfile::Rule;
using Strings = std::vector<std::string>;
using Words = std::initializer_list<std::string_view>;

constexpr std::string_view kArchitecture = "amd64";

bool IsAmong(std::string_view word, Words words) {
  return std::ranges::find(words, word) != words.end();
}

// Go writes an empty field as null.
const json::value* Find(const json::object& object, std::string_view key) {
  const json::value* value = object.if_contains(key);
  return value == nullptr || value->is_null() ? nullptr : value;
}

// Ignoring a key could widen the result: Go would read "Args" as "args".
Result<const json::object*> AsObject(const json::value& value, Words keys) {
  if (!value.is_object()) return Fail(Code::kBadPolicy, "expected a JSON object");
  for (const auto& entry : value.get_object()) {
    if (IsAmong(entry.key(), keys)) continue;
    return Fail(Code::kBadPolicy, "unknown key {}{}", Quote(entry.key()),
                DidYouMean(entry.key(), keys));
  }
  return &value.get_object();
}

Result<std::span<const json::value>> ListAt(const json::object& object, std::string_view key) {
  const json::value* value = Find(object, key);
  if (value == nullptr) return std::span<const json::value>();
  if (!value->is_array()) return Fail(Code::kBadPolicy, "\"{}\" must be an array", key);
  return std::span(value->get_array().data(), value->get_array().size());
}

Result<std::string> TextAt(const json::object& object, std::string_view key) {
  const json::value* value = Find(object, key);
  if (value == nullptr) return "";
  if (!value->is_string()) return Fail(Code::kBadPolicy, "\"{}\" must be a string", key);
  return std::string(value->get_string());
}

Result<Strings> TextsAt(const json::object& object, std::string_view key) {
  CF_ASSIGN(const auto values, ListAt(object, key));
  Strings texts;
  for (const json::value& value : values) {
    if (!value.is_string()) return Fail(Code::kBadPolicy, "\"{}\" must hold only strings", key);
    texts.emplace_back(value.get_string());
  }
  return texts;
}

Result<uint64_t> WholeAt(const json::object& object, std::string_view key, uint64_t absent = 0) {
  const json::value* value = Find(object, key);
  if (value == nullptr) return absent;
  if (value->is_uint64()) return value->get_uint64();
  if (value->is_int64() && value->get_int64() >= 0) return value->get_int64();
  return Fail(Code::kBadPolicy, "\"{}\" must be a whole number", key);
}

Result<Action> ReadAction(const json::object& object, std::string_view key,
                          std::string_view number_key, std::string_view name_key) {
  CF_ASSIGN(const std::string name, TextAt(object, key));
  if (name.empty()) return Fail(Code::kBadPolicy, "\"{}\" is missing", key);
  if (IsAmong(name, {"SCMP_ACT_ALLOW", "SCMP_ACT_LOG"})) return Action{.allows = true};
  if (IsAmong(name, {"SCMP_ACT_KILL", "SCMP_ACT_KILL_PROCESS", "SCMP_ACT_KILL_THREAD",
                     "SCMP_ACT_TRAP", "SCMP_ACT_TRACE", "SCMP_ACT_NOTIFY"})) {
    return Action{.signals = true};
  }
  if (name != "SCMP_ACT_ERRNO") return Fail(Code::kBadPolicy, "unknown action {}", Quote(name));
  CF_ASSIGN(const uint64_t number, WholeAt(object, number_key, EPERM));
  CF_ASSIGN(const std::string error, TextAt(object, name_key));
  // Podman prefers the name. All that matters here is whether it is EPERM.
  if (error.empty()) return Action{.error = number};
  return Action{.error = error == "EPERM" ? EPERM : ParseUnsigned(error).value_or(ENOSYS)};
}

Result<Condition> ReadCondition(const json::value& value) {
  CF_ASSIGN(const json::object* object, AsObject(value, {"index", "value", "valueTwo", "op"}));
  Condition condition;
  CF_ASSIGN(condition.index, WholeAt(*object, "index"));
  CF_ASSIGN(condition.value, WholeAt(*object, "value"));
  CF_ASSIGN(condition.value_two, WholeAt(*object, "valueTwo"));
  CF_ASSIGN(condition.op, TextAt(*object, "op"));
  if (IsAmong(condition.op, {"SCMP_CMP_NE", "SCMP_CMP_LT", "SCMP_CMP_LE", "SCMP_CMP_EQ",
                             "SCMP_CMP_GE", "SCMP_CMP_GT", "SCMP_CMP_MASKED_EQ"})) {
    return condition;
  }
  return Fail(Code::kBadPolicy, "unknown op {}", Quote(condition.op));
}

// Whether each of the tests under `key` holds. The list of architectures is one test.
Result<std::vector<bool>> Evaluate(const json::object& rule, std::string_view key,
                                   KernelVersion kernel) {
  std::vector<bool> outcomes;
  const json::value* value = Find(rule, key);
  if (value == nullptr) return outcomes;
  CF_ASSIGN(const json::object* tests, AsObject(*value, {"arches", "caps", "minKernel"}));
  CF_ASSIGN(const Strings arches, TextsAt(*tests, "arches"));
  CF_ASSIGN(const Strings privileges, TextsAt(*tests, "caps"));
  CF_ASSIGN(const std::string oldest, TextAt(*tests, "minKernel"));
  if (!arches.empty()) outcomes.push_back(std::ranges::count(arches, kArchitecture) > 0);
  for (const std::string& name : privileges) outcomes.push_back(KeptPrivileges().contains(name));
  if (!oldest.empty()) {
    CF_ASSIGN(const KernelVersion version, ParseKernelVersion(oldest));
    outcomes.push_back(kernel >= version);
  }
  return outcomes;
}

// Gives nothing for a rule that does not apply.
Result<std::optional<Rule>> ReadRule(const json::value& value, KernelVersion kernel) {
  CF_ASSIGN(const json::object* object,
            AsObject(value, {"name", "names", "action", "args", "comment", "includes", "excludes",
                             "errnoRet", "errno"}));
  Rule rule;
  CF_ASSIGN(rule.names, TextsAt(*object, "names"));
  CF_ASSIGN(const std::string name, TextAt(*object, "name"));
  if (!name.empty()) rule.names.push_back(name);
  CF_ASSIGN(rule.action, ReadAction(*object, "action", "errnoRet", "errno"));
  CF_ASSIGN(const auto conditions, ListAt(*object, "args"));
  for (const json::value& condition : conditions) {
    CF_ASSIGN(rule.conditions.emplace_back(), ReadCondition(condition));
  }
  CF_ASSIGN(const auto includes, Evaluate(*object, "includes", kernel));
  CF_ASSIGN(const auto excludes, Evaluate(*object, "excludes", kernel));
  const bool applies = std::ranges::all_of(includes, std::identity()) &&
                       std::ranges::none_of(excludes, std::identity());
  if (!applies) return std::nullopt;
  return rule;
}

}  // namespace

Result<KernelVersion> ParseKernelVersion(std::string_view text) {
  const size_t dot = text.find('.');
  const std::string_view rest = dot == text.npos ? "" : text.substr(dot + 1);
  const auto major = ParseUnsigned(text.substr(0, dot));
  const auto minor = ParseUnsigned(rest.substr(0, rest.find_first_not_of("0123456789")));
  if (major && minor) return KernelVersion{*major, *minor};
  return Fail(Code::kBadPolicy, "{} is not a kernel version, such as 4.8", Quote(text));
}

const std::map<std::string_view, int>& KeptPrivileges() {
  static const std::map<std::string_view, int> privileges = {
      {"CAP_CHOWN", CAP_CHOWN},
      {"CAP_DAC_OVERRIDE", CAP_DAC_OVERRIDE},
      {"CAP_FOWNER", CAP_FOWNER},
      {"CAP_FSETID", CAP_FSETID},
      {"CAP_KILL", CAP_KILL},
      {"CAP_SETGID", CAP_SETGID},
      {"CAP_SETUID", CAP_SETUID},
      {"CAP_SETPCAP", CAP_SETPCAP},
      {"CAP_NET_BIND_SERVICE", CAP_NET_BIND_SERVICE},
      {"CAP_NET_RAW", CAP_NET_RAW},
  };
  return privileges;
}

Result<SeccompProfile> ParseSeccompProfile(std::string_view text, KernelVersion kernel) {
  if (text.starts_with("\ufeff")) text.remove_prefix(3);
  json::error_code error;
  const json::value root = json::parse(text, error);
  if (error) return Fail(Code::kBadPolicy, "bad JSON: {}", error.message());
  CF_ASSIGN(const json::object* object,
            AsObject(root, {"defaultAction", "defaultErrnoRet", "defaultErrno", "architectures",
                            "archMap", "syscalls", "flags", "listenerPath", "listenerMetadata",
                            "comment"}));
  SeccompProfile profile;
  CF_ASSIGN(profile.otherwise,
            ReadAction(*object, "defaultAction", "defaultErrnoRet", "defaultErrno"));
  CF_ASSIGN(const auto rules, ListAt(*object, "syscalls"));
  for (size_t i = 0; i < rules.size(); ++i) {
    Result<std::optional<Rule>> rule = ReadRule(rules[i], kernel);
    if (!rule) return Fail(Code::kBadPolicy, "syscalls[{}]: {}", i, rule.error().detail);
    if (*rule) profile.rules.push_back(std::move(**rule));
  }
  return profile;
}

}  // namespace capfence
