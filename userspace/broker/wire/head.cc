#include "broker/wire/head.h"

#include <strings.h>

#include <algorithm>
#include <array>
#include <boost/beast/core/string.hpp>

namespace capfence::broker {

bool SameName(std::string_view a, std::string_view b) { return boost::beast::iequals(a, b); }

const std::string* Head::Find(std::string_view name) const {
  const auto found =
      std::ranges::find_if(fields, [&](const Field& field) { return SameName(field.name, name); });
  return found != fields.end() ? &found->value : nullptr;
}

size_t Head::Count(std::string_view name) const {
  return std::ranges::count_if(fields,
                               [&](const Field& field) { return SameName(field.name, name); });
}

std::vector<std::string> Head::Tokens(std::string_view name) const {
  std::vector<std::string> tokens;
  for (const Field& field : fields) {
    if (!SameName(field.name, name)) continue;
    for (std::string_view rest = field.value; !rest.empty();) {
      std::string token(rest.substr(0, rest.find(',')));
      rest.remove_prefix(std::min(token.size() + 1, rest.size()));
      token.erase(token.find_last_not_of(" \t") + 1).erase(0, token.find_first_not_of(" \t"));
      for (char& c : token) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
      if (!token.empty()) tokens.push_back(std::move(token));
    }
  }
  return tokens;
}

bool Head::HasToken(std::string_view name, std::string_view token) const {
  return std::ranges::count(Tokens(name), token) > 0;
}

void Head::Remove(std::string_view name) {
  std::erase_if(fields, [&](const Field& field) { return SameName(field.name, name); });
}

void Head::Set(std::string_view name, std::string value) {
  Remove(name);
  fields.push_back({std::string(name), std::move(value)});
}

void Head::RemoveHopByHop() {
  constexpr auto kAlways = std::to_array<std::string_view>(
      {"Connection", "Keep-Alive", "Proxy-Connection", "Proxy-Authorization", "Proxy-Authenticate",
       "TE", "Upgrade", "HTTP2-Settings"});
  std::vector<std::string> named = Tokens("Connection");
  std::ranges::sort(named);
  const auto precedes = [](const std::string& a, const std::string& b) {
    return strcasecmp(a.c_str(), b.c_str()) < 0;
  };
  std::erase_if(fields, [&](const Field& field) {
    return std::ranges::any_of(kAlways,
                               [&](std::string_view name) { return SameName(field.name, name); }) ||
           std::ranges::binary_search(named, field.name, precedes);
  });
}

std::optional<AbsoluteTarget> ParseAbsoluteTarget(std::string_view target) {
  const size_t colon = target.find("://");
  const std::string_view scheme = target.substr(0, colon);
  if (colon == std::string_view::npos || (!SameName(scheme, "http") && !SameName(scheme, "https")))
    return std::nullopt;
  target.remove_prefix(colon + 3);
  const std::string_view authority = target.substr(0, target.find_first_of("/?#"));
  target.remove_prefix(authority.size());
  return AbsoluteTarget{SameName(scheme, "https"), std::string(authority),
                        fmt::format("{}{}", target.starts_with('/') ? "" : "/", target)};
}

}  // namespace capfence::broker
