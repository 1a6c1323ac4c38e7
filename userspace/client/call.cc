#include "client/call.h"

#include <unistd.h>

#include <algorithm>
#include "base/inside.h"
#include "client/http.h"

namespace capfence {
namespace {

std::vector<Fact> FactsOf(const v1::Error& error) {
  constexpr std::string_view kStandard[] = {"type", "title",  "status",
                                            "code", "detail", "retryable"};
  std::vector<Fact> facts;
  for (const auto& field : v1::Internals::JsonOf(error)) {
    const std::string key = field.key();
    if (std::ranges::count(kStandard, key) != 0) continue;
    if (field.value().is_number()) facts.push_back({key, error.Number(key)});
    if (field.value().is_string()) facts.push_back({key, error.Text(key)});
    if (field.value().is_array()) facts.push_back({key, error.Texts(key)});
  }
  return facts;
}

}  // namespace

Failure FailureOf(const v1::Error& error) {
  const std::optional<Code> code = ParseCode(error.code());
  if (!code) return Fail(Code::kSystem, "unknown code \"{}\": {}", error.code(), error.detail());
  return MakeFailure(*code, error.detail(), FactsOf(error));
}

Result<std::string> FetchText(const v1::Client& client, std::string_view target) {
  const v1::Result<std::string> text = client.Fetch(target);
  if (!text) return FailureOf(text.error());
  return text.value();
}

bool IsUser() {
  return !IsInSandbox() && !HostOfGuest() &&
         (geteuid() != 0 || IsKeptFromAdminSocket(v1::Internals::SettingsOf(v1::Options())));
}

std::optional<VsockAddress> HostOfGuest() {
  return ParseVsock(v1::Internals::SettingsOf(v1::Options()).socket);
}

}  // namespace capfence
