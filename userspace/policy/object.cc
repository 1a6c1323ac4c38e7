#include "policy/object.h"

#include "base/text.h"

namespace capfence {

std::optional<Grant> GrantFor(std::string_view class_name, std::string_view object) {
  const Result<Class> cls = ParseClass(class_name);
  if (!cls) return std::nullopt;
  if (!TakesScope(*cls)) return Grant{*cls, WholeScope{}};
  const std::string bytes = Unescape(object);
  if (bytes.starts_with('/')) return Grant{*cls, PathScope{bytes}};
  if (bytes.starts_with('@')) return Grant{*cls, AbstractScope{false, bytes.substr(1)}};
  if (*cls != Class::kNetConnect && *cls != Class::kNetBind) return std::nullopt;
  const bool portless = bytes.ends_with(":0");  // Only a scope with no port covers that.
  const Result<Scope> endpoint =
      ParseScope(*cls, bytes.substr(0, bytes.size() - (portless ? 2 : 0)), Use::kAllow);
  return endpoint ? std::optional(Grant{*cls, *endpoint}) : std::nullopt;
}

}  // namespace capfence
