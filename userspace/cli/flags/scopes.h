// Turns scopes as they are typed into scopes as the API takes them. A path on the command line is
// raw bytes, and may be relative. The daemon knows neither our directory nor bytes outside UTF-8.
// Inside a sandbox, symlinks are followed here too: the daemon looks at no file for an agent.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "cli/parser.h"
#include "policy/class.h"

namespace capfence::cli {

// The shell leaves it alone after "=" and in quotes. Under sudo it still means the caller's home.
Result<std::string> ExpandTilde(std::string_view typed);

// `classes` are those that the scope may be meant for. Fails with `bad_scope`.
Result<std::string> ScopeText(ClassSet classes, std::string_view typed);
Result<std::vector<std::string>> ScopeTexts(ClassSet classes,
                                            const std::vector<std::string>& typed);

// For --ro. Within one of the `writable` scopes it takes access away, so it is checked as an
// exception is.
Result<std::vector<std::string>> ReadOnlyTexts(const std::vector<std::string>& typed,
                                               const std::vector<std::string>& writable);

// For --except. Inside a sandbox, one path gives a text for each symlink on its way, unless
// `trees` are known to be all that is granted and the link is outside them.
Result<std::vector<std::string>> ExceptionTexts(ClassSet classes,
                                                const std::vector<std::string>& typed,
                                                const std::vector<std::string>& trees = {});

// Whether ScopeText has to guess between a relative path and a mistyped address.
bool NeedsClass(std::string_view typed);

struct GrantTexts {
  std::vector<std::string> grants;  // Each CLASS=SCOPE.
  ClassSet classes;                 // All of them if a profile is named.
};
Result<GrantTexts> ExpandGrants(const GrantsFlags& flags);

inline ClassSet Only(Class cls) { return ClassSet().set(IndexOf(cls)); }
inline ClassSet AnyClass() { return ClassSet().set(); }

}  // namespace capfence::cli
