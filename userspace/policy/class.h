// The kinds of access that a capability can stand for.
#pragma once

#include <array>
#include <bitset>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace capfence {

// The numbers are stored in tokens, the state store and the maps. Only append.
enum class Class : uint8_t {
  kFsRead,
  kFsWrite,
  kFsExec,
  kNetConnect,
  kNetBind,
  kNetRaw,
  kUnixConnect,
};

inline constexpr std::array kAllClasses = {Class::kFsRead,     Class::kFsWrite, Class::kFsExec,
                                           Class::kNetConnect, Class::kNetBind, Class::kNetRaw,
                                           Class::kUnixConnect};
inline constexpr size_t kClassCount = kAllClasses.size();

constexpr size_t IndexOf(Class cls) { return static_cast<size_t>(cls); }
constexpr bool TakesScope(Class cls) { return cls != Class::kNetRaw; }

using ClassSet = std::bitset<kClassCount>;  // By IndexOf.

std::string_view NameOf(Class cls);
std::vector<std::string> NamesOf(ClassSet classes);

// Fails with `bad_scope`, suggesting the nearest class.
Result<Class> ParseClass(std::string_view name);

}  // namespace capfence
