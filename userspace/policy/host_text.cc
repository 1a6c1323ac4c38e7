// The text of a host name and its ports.
#include <algorithm>

#include "policy/scope_text.h"

namespace capfence {
namespace {

constexpr size_t kLongestHostName = 253;
constexpr size_t kLongestLabel = 63;

bool IsLetter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || static_cast<uint8_t>(c) >= 0x80;
}

Result<> CheckLabel(std::string_view label) {
  if (label.empty())
    return Fail(Code::kBadScope, "the name has an empty label; *.NAME is all beneath NAME");
  if (label.size() > kLongestLabel) {
    return Fail(Code::kBadScope, "a label has {} bytes; the most is {}", label.size(),
                kLongestLabel);
  }
  const size_t odd = label.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_");
  if (odd == std::string_view::npos) return {};
  if (label[odd] == '*')
    return Fail(Code::kBadScope, "* can only be the whole first label, as in *.example.com");
  if (IsLetter(label[odd]))
    return Fail(Code::kBadScope, "the name is not ASCII; write its xn-- form");
  return Fail(Code::kBadScope, "a host name has only letters, digits, - and _ between its dots");
}

// Resolvers take 127.1 and 0x7f000001 for addresses, which would get round the address rules.
Result<> CheckHostName(std::string_view name) {
  size_t dot = 0;
  while ((dot = name.find('.')) != std::string_view::npos) {
    CF_TRY(CheckLabel(name.substr(0, dot)));
    name.remove_prefix(dot + 1);
  }
  CF_TRY(CheckLabel(name));
  const bool hex = name.starts_with("0x");
  if (name.find_first_not_of(hex ? "0123456789abcdef" : "0123456789", hex ? 2 : 0) !=
      std::string_view::npos) {
    return {};
  }
  return Fail(Code::kBadScope,
              "a name cannot end in a number, and an IPv4 address is four numbers from 0 to 255");
}

}  // namespace

bool LooksLikeHost(std::string_view text) {
  if (text.starts_with('[') || std::ranges::count(text, ':') > 1 ||
      text.find("://") != std::string_view::npos) {
    return false;
  }
  const std::string_view name = text.substr(0, text.find_first_of(":/%"));
  return name == "*" || std::ranges::any_of(name, IsLetter);
}

Result<HostScope> ParseHost(std::string_view text) {
  const size_t colon = text.find(':');
  CF_ASSIGN(const Ports ports,
            colon != std::string_view::npos ? ParsePorts(text.substr(colon + 1)) : Ports());
  std::string name(text.substr(0, colon));
  for (char& c : name) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  if (name == "*") return HostScope{"", true, ports.first, ports.last};
  if (name.ends_with('.')) name.pop_back();
  if (name.size() > kLongestHostName) {
    return Fail(Code::kBadScope, "the name has {} bytes; the most is {}", name.size(),
                kLongestHostName);
  }
  const bool beneath = name.starts_with("*.");
  if (beneath) name.erase(0, 2);
  CF_TRY(CheckHostName(name));
  return HostScope{std::move(name), beneath, ports.first, ports.last};
}

std::string FormatHost(const HostScope& scope) {
  std::string text = !scope.beneath ? scope.name : scope.name.empty() ? "*" : "*." + scope.name;
  if (scope.first_port == 0 && scope.last_port == UINT16_MAX) return text;
  text += fmt::format(":{}", scope.first_port);
  return scope.first_port == scope.last_port ? text : fmt::format("{}-{}", text, scope.last_port);
}

}  // namespace capfence
