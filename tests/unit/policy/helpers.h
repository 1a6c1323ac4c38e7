#pragma once

#include <ostream>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "policy/scope_set.h"

namespace capfence {

// Throws on failure, which fails the test with the error's text.
template <typename T>
T Must(Result<T> result) {
  if (!result) throw std::runtime_error(result.error().detail);
  if constexpr (!std::is_void_v<T>) return std::move(*result);
}

template <typename T>
std::string DetailOf(const Result<T>& result) {
  return result ? "no error" : result.error().detail;
}

using Texts = std::vector<std::string>;

inline ScopeSet SetOf(Class cls, const Texts& allow, const Texts& exclude = {}) {
  ScopeSet set;
  for (const auto& text : allow) set.allow.push_back(Must(ParseScope(cls, text, Use::kAllow)));
  for (const auto& text : exclude) {
    set.exclude.push_back(Must(ParseScope(cls, text, Use::kExclude)));
  }
  return MakeScopeSet(cls, std::move(set.allow), std::move(set.exclude));
}

inline std::ostream& operator<<(std::ostream& out, const ScopeSet& set) {
  for (const Scope& scope : set.allow) out << " +" << FormatScope(scope);
  for (const Scope& scope : set.exclude) out << " -" << FormatScope(scope);
  return out;
}

}  // namespace capfence
