#include "policy/policy.h"

#include <algorithm>

#include "base/text.h"

namespace capfence {
namespace {

constexpr size_t kLongestName = 64;

bool IsAlphanumeric(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9');
}

bool IsNameCharacter(char c) { return IsAlphanumeric(c) || c == '_' || c == '.' || c == '-'; }

}  // namespace

const Ceiling& Policy::CeilingFor(std::string_view group) const {
  const auto found = groups.find(group);
  return found == groups.end() ? base : found->second;
}

bool Narrows(const ClassRule& earlier, const ClassRule& later) {
  if (!earlier.allowed) return false;
  return (later.prerequisites & ~earlier.prerequisites).any() ||
         !Covers(later.scopes, earlier.scopes);
}

ClassSet Narrowed(const Ceiling& earlier, const Ceiling& later) {
  ClassSet narrowed;
  for (const Class cls : kAllClasses) narrowed[IndexOf(cls)] = Narrows(earlier[cls], later[cls]);
  return narrowed;
}

Result<> CheckName(std::string_view kind, std::string_view name) {
  if (!name.empty() && name.size() <= kLongestName && IsAlphanumeric(name[0]) &&
      std::ranges::all_of(name, IsNameCharacter)) {
    return {};
  }
  return Fail(Code::kBadRequest,
              "bad {} name {}: use 1 to {} of A-Z a-z 0-9 _ . -, starting with a letter or a digit",
              kind, Quote(name), kLongestName);
}

}  // namespace capfence
