// Names from a sandbox are arbitrary bytes. These functions carry them as text, and back.
//
// The one notation is \xNN for the byte NN. A backslash that doesn't start one stands for itself.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace capfence {

// Valid UTF-8, from which Unescape restores `bytes`. Most names come out unchanged.
std::string Escape(std::string_view bytes);
std::string Unescape(std::string_view text);

// `text` with \xNN for whatever is not UTF-8, could drive a terminal, or could break a line.
std::string Printable(std::string_view text);

// Input as a message quotes it: printable, in double quotes, and cut short if it is long.
std::string Quote(std::string_view text);

// `bytes` as one word for bash, on one line and safe for a terminal.
std::string ShellWord(std::string_view bytes);

// Cuts short whatever looks like a token, which may have been put where a name belongs.
std::string RedactTokens(std::string text, ptrdiff_t longest_harmless = 16);

// Decimal digits and nothing else.
std::optional<uint64_t> ParseUnsigned(std::string_view text);

}  // namespace capfence
