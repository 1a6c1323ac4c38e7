// Words as people type them: stray spaces, letter case and slips of the finger.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace capfence {

// Without white space at either end, including the invisible kinds that pasting brings along.
std::string_view TrimStart(std::string_view text);
std::string_view TrimEnd(std::string_view text);

// Trimmed, and in lower case.
std::string Fold(std::string_view text);

// `; did you mean "WORD"?` for the nearest of `words`, or nothing if none is near.
std::string DidYouMean(std::string_view typed, std::span<const std::string_view> words);

}  // namespace capfence
