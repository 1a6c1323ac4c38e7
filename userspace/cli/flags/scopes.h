// Turns scopes as they are typed into scopes as the API takes them. A path on the command line is
// raw bytes, and may be relative. The daemon knows neither our directory nor bytes outside UTF-8.
// For an agent or a user, symlinks are followed here too: the daemon reads no files for them.
#pragma once

#include <string>
#include <string_view>

#include "cli/command.h"
#include "policy/class.h"

namespace capfence::cli {

// Expands ~ and ~user, which a shell leaves alone after "=" and in quotes. Under sudo, ~ is the
// caller's home.
Result<std::string> ExpandTilde(std::string_view typed);

// `classes` are those that the scope may be meant for. No link is followed in the `exact`
// paths. Fails with `bad_scope`.
Result<std::string> ScopeText(ClassSet classes, std::string_view typed, const Words& exact = {});
Result<Words> ScopeTexts(ClassSet classes, const Words& typed, const Words& exact = {});

// For --ro. Within one of the `writable` scopes it takes access away, so it is checked as an
// exception is.
Result<Words> ReadOnlyTexts(const Words& typed, const Words& writable, const Words& exact = {});

// For --except. Inside a sandbox, a path gives one text for where it leads and one for each symlink
// on the way. `trees`, if it is not empty, is everything that is granted, and links outside it are
// left out.
Result<Words> ExceptionTexts(ClassSet classes, const Words& typed, const Words& trees = {});

// For a scope that comes with no class.
bool LooksLikePath(std::string_view typed);

// Whether ScopeText has to guess between a relative path and a mistyped address.
bool NeedsClass(std::string_view typed);

inline ClassSet Only(Class cls) { return ClassSet().set(IndexOf(cls)); }
inline ClassSet AnyClass() { return ClassSet().set(); }

}  // namespace capfence::cli
