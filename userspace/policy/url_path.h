// The path of a URL, read in two ways. Servers disagree about what a path means, so a rule allows
// only by the strict reading, and excludes by the loose one.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"

namespace capfence {

// The one spelling that RFC 3986 makes equivalent: letters, digits and -._~ as themselves, and any
// other escape in upper case. Bytes that a path may not hold are escaped. Fails with `bad_scope`.
Result<std::string> StrictPath(std::string_view path);

// The most that any server could make of a strict path. Escapes are decoded again and again, a
// backslash is a slash, and case is ignored. Empty segments, ".", parameters after ";" and the dots
// and spaces that end a segment are dropped.
//
// Nothing if the path could lead anywhere on the host, as one with ".." in any spelling could.
std::optional<std::string> LoosePath(std::string_view strict);

}  // namespace capfence
