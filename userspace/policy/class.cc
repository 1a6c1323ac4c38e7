#include "policy/class.h"

#include <fmt/format.h>

#include "base/text.h"
#include "policy/spelling.h"

namespace capfence {
namespace {

constexpr std::array<std::string_view, kClassCount> kNames = {
    "fs:read", "fs:write", "fs:exec", "net:connect", "net:bind", "net:raw", "unix:connect"};

}  // namespace

std::string_view NameOf(Class cls) { return kNames[IndexOf(cls)]; }

std::vector<std::string> NamesOf(ClassSet classes) {
  std::vector<std::string> names;
  for (const Class cls : kAllClasses) {
    if (classes[IndexOf(cls)]) names.emplace_back(NameOf(cls));
  }
  return names;
}

Result<Class> ParseClass(std::string_view name) {
  const std::string folded = Fold(name);
  for (const Class cls : kAllClasses) {
    if (folded == NameOf(cls)) return cls;
  }
  std::string hint = DidYouMean(name, kNames);
  if (hint.empty()) hint = fmt::format("; the classes are {}", fmt::join(kNames, ", "));
  return Fail(Code::kBadScope, "unknown class {}{}", Quote(name), hint);
}

}  // namespace capfence
