#include "base/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>

namespace capfence {
namespace {

struct CodePoint {
  char32_t value;
  size_t length;
};

// The character at the start of `text`, unless those bytes are not well-formed UTF-8.
std::optional<CodePoint> FirstCodePoint(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return CodePoint{lead, 1};
  const size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
  if (lead < 0xc0 || lead > 0xf4 || text.size() < length) return std::nullopt;
  char32_t value = lead & (0x7fU >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if ((byte & 0xc0) != 0x80) return std::nullopt;
    value = value << 6 | (byte & 0x3f);
  }
  constexpr std::array<char32_t, 5> kSmallest = {0, 0, 0x80, 0x800, 0x10000};
  const bool surrogate = value >= 0xd800 && value <= 0xdfff;
  if (value < kSmallest[length] || value > 0x10ffff || surrogate) return std::nullopt;
  return CodePoint{value, length};
}

std::optional<char> FirstEscapedByte(std::string_view text) {
  if (text.size() < 4 || !text.starts_with("\\x")) return std::nullopt;
  uint8_t byte = 0;
  const char* end = text.data() + 4;
  if (std::from_chars(text.data() + 2, end, byte, 16).ptr != end) return std::nullopt;
  return static_cast<char>(byte);
}

// Controls, line and paragraph separators, and the marks that reorder text.
bool IsUnprintable(char32_t c) {
  return c < 0x20 || (c >= 0x7f && c <= 0x9f) || c == 0x61c || c == 0x200e || c == 0x200f ||
         (c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
}

template <typename Predicate>
std::string EscapeWhere(std::string_view text, Predicate must_escape) {
  std::string out;
  out.reserve(text.size());
  while (!text.empty()) {
    const auto point = FirstCodePoint(text);
    const bool keep = point && !must_escape(point->value, text);
    if (keep) {
      out += text.substr(0, point->length);
    } else {
      out += fmt::format("\\x{:02x}", static_cast<uint8_t>(text[0]));
    }
    text.remove_prefix(keep ? point->length : 1);
  }
  return out;
}

}  // namespace

std::string Escape(std::string_view bytes) {
  return EscapeWhere(bytes, [](char32_t c, std::string_view rest) {
    return c == 0 || FirstEscapedByte(rest).has_value();
  });
}

std::string Unescape(std::string_view text) {
  std::string bytes;
  while (!text.empty()) {
    const auto byte = FirstEscapedByte(text);
    bytes += byte.value_or(text[0]);
    text.remove_prefix(byte ? 4 : 1);
  }
  return bytes;
}

std::string Printable(std::string_view text) {
  return EscapeWhere(text, [](char32_t c, std::string_view) { return IsUnprintable(c); });
}

std::string Quote(std::string_view text) {
  constexpr size_t kLongest = 200;
  return fmt::format("\"{}{}\"", Printable(text.substr(0, kLongest)),
                     text.size() > kLongest ? "..." : "");
}

std::string ShellWord(std::string_view bytes) {
  constexpr std::string_view kPlain =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-+=/.:,@";
  if (!bytes.empty() && bytes.find_first_not_of(kPlain) == std::string_view::npos)
    return std::string(bytes);
  const bool literal =
      Printable(bytes) == bytes && bytes.find_first_of("'\\") == std::string_view::npos;
  if (literal) return fmt::format("'{}'", bytes);
  std::string word = "$'";
  for (const char c : bytes) {
    const bool plain = c == ' ' || kPlain.find(c) != std::string_view::npos;
    word += plain ? std::string(1, c) : fmt::format("\\x{:02x}", static_cast<uint8_t>(c));
  }
  return word + "'";
}

std::string RedactTokens(std::string text, ptrdiff_t longest_harmless) {
  constexpr std::string_view kPrefix = "cf1_";
  const auto is_base64url = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '_';
  };
  for (size_t at = text.find(kPrefix); at != std::string::npos; at = text.find(kPrefix, at)) {
    at += kPrefix.size();
    const auto start = text.begin() + static_cast<ptrdiff_t>(at);
    const auto end = std::find_if_not(start, text.end(), is_base64url);
    if (end - start > longest_harmless) text.replace(start, end, "...");
  }
  return text;
}

std::optional<uint64_t> ParseUnsigned(std::string_view text) {
  uint64_t value = 0;
  const auto parsed = std::from_chars(text.begin(), text.end(), value);
  if (parsed.ec != std::errc() || parsed.ptr != text.end()) return std::nullopt;
  return value;
}

}  // namespace capfence
