// The kinds of access that a capability can stand for.
#pragma once

#include <capfence/maps.h>

#include <algorithm>
#include <array>
#include <bitset>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace capfence {

// The numbers are stored in tokens, the state store and the maps. docs/internals/architecture.md
// has the steps for adding a class.
enum class Class : uint8_t {
  kFsRead = CF_FS_READ,
  kFsWrite = CF_FS_WRITE,
  kFsExec = CF_FS_EXEC,
  kNetConnect = CF_NET_CONNECT,
  kNetBind = CF_NET_BIND,
  kNetRaw = CF_NET_RAW,
  kUnixConnect = CF_UNIX_CONNECT,
  kSecretUse = CF_SECRET_USE,
  kNetHttp = CF_NET_HTTP,
};

// A class's name, and the kinds of scope that it takes. With none, it is granted as a whole.
struct ClassTraits {
  Class cls;
  std::string_view name;
  bool paths = false;
  bool abstract_names = false;  // Only along with paths.
  bool networks = false;
  bool hosts = false;  // Only along with networks.
  bool secrets = false;
  bool requests = false;
};

inline constexpr auto kClassTraits = std::to_array<ClassTraits>({
    {.cls = Class::kFsRead, .name = "fs:read", .paths = true},
    {.cls = Class::kFsWrite, .name = "fs:write", .paths = true},
    {.cls = Class::kFsExec, .name = "fs:exec", .paths = true},
    {.cls = Class::kNetConnect, .name = "net:connect", .networks = true, .hosts = true},
    {.cls = Class::kNetBind, .name = "net:bind", .networks = true},
    {.cls = Class::kNetRaw, .name = "net:raw"},
    {.cls = Class::kUnixConnect, .name = "unix:connect", .paths = true, .abstract_names = true},
    {.cls = Class::kSecretUse, .name = "secret:use", .secrets = true},
    {.cls = Class::kNetHttp, .name = "net:http", .requests = true},
});

inline constexpr auto kAllClasses = [] {
  std::array<Class, kClassTraits.size()> classes{};
  std::ranges::transform(kClassTraits, classes.begin(), &ClassTraits::cls);
  return classes;
}();

// The size of an array that is indexed by IndexOf. The index CF_NO_CLASS never stands for a class.
inline constexpr size_t kClassCount = CF_CLASSES;

constexpr size_t IndexOf(Class cls) { return static_cast<size_t>(cls); }
constexpr const ClassTraits& TraitsOf(Class cls) {
  return *std::ranges::find(kClassTraits, cls, &ClassTraits::cls);
}
constexpr bool TakesScope(Class cls) {
  const ClassTraits& takes = TraitsOf(cls);
  return takes.paths || takes.networks || takes.secrets || takes.requests;
}

using ClassSet = std::bitset<kClassCount>;  // By IndexOf.

std::string_view NameOf(Class cls);
std::vector<std::string> NamesOf(ClassSet classes);

// Fails with `bad_scope`, suggesting the nearest class.
Result<Class> ParseClass(std::string_view name);

}  // namespace capfence
