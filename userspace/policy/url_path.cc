#include "policy/url_path.h"

#include <algorithm>

#include "base/encoding.h"

namespace capfence {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

// Decodes each valid escape, and leaves any other % as it is.
std::string DecodeOnce(std::string_view text) {
  std::string bytes;
  for (size_t i = 0; i < text.size(); ++i) {
    const Result<std::string> byte = text[i] == '%' ? DecodePercents(text.substr(i, 3)) : "";
    if (!byte || byte->empty()) {
      bytes += text[i];
      continue;
    }
    bytes += *byte;
    i += 2;
  }
  return bytes;
}

// Nothing if it is encoded more often than any client does.
std::optional<std::string> DecodeFully(std::string_view text) {
  constexpr int kMostLayers = 3;
  std::string bytes(text);
  for (int layer = 0; layer <= kMostLayers; ++layer) {
    std::string next = DecodeOnce(bytes);
    if (next == bytes) return bytes;
    bytes = std::move(next);
  }
  return std::nullopt;
}

// Whether a server could find slashes or dots in it that LoosePath would not.
bool HidesSeparators(std::string_view strict, std::string_view decoded) {
  // Overlong UTF-8, and the %uXXXX of IIS.
  for (const std::string_view odd : {"\xc0", "\xc1", "\xe0\x80", "\xf0\x80", "%u"}) {
    if (decoded.find(odd) != kNowhere) return true;
  }
  // What a parameter takes with it depends on whether it is cut off before decoding, or after.
  return decoded.find(';') != kNowhere &&
         std::ranges::count(decoded, '/') != std::ranges::count(strict, '/');
}

}  // namespace

Result<std::string> StrictPath(std::string_view path) {
  constexpr std::string_view kDelimiters = "/!$&'()*+,;=:@";
  std::string strict;
  strict.reserve(path.size());
  for (size_t i = 0; i < path.size(); ++i) {
    if (path[i] != '%') {
      strict += kDelimiters.find(path[i]) != kNowhere ? std::string(1, path[i])
                                                      : EncodePercents(path.substr(i, 1));
      continue;
    }
    const Result<std::string> byte = DecodePercents(path.substr(i, 3));
    if (!byte) return Fail(Code::kBadScope, "a % is not followed by two hex digits");
    strict += EncodePercents(*byte);
    i += 2;
  }
  return strict;
}

std::optional<std::string> LoosePath(std::string_view strict) {
  constexpr std::string_view kEndings(";?#\0", 4);
  constexpr std::string_view kPadding = ". \t\r\n";
  std::optional<std::string> decoded = DecodeFully(strict);
  if (!decoded) return std::nullopt;
  for (char& c : *decoded) {
    if (c == '\\') c = '/';
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  if (HidesSeparators(strict, *decoded)) return std::nullopt;
  // A parser that follows the WHATWG's standard drops these wherever they stand.
  std::erase_if(*decoded, [](char c) { return c == '\t' || c == '\r' || c == '\n'; });
  std::string loose;
  for (std::string_view rest = *decoded; !rest.empty();) {
    std::string_view segment = rest.substr(0, rest.find('/'));
    rest.remove_prefix(std::min(segment.size() + 1, rest.size()));
    segment = segment.substr(0, segment.find_first_of(kEndings));
    const size_t length = segment.find_last_not_of(kPadding) + 1;
    if (length == 0 && std::ranges::count(segment, '.') > 1) return std::nullopt;
    if (length != 0) loose.append("/").append(segment.substr(0, length));
  }
  return loose.empty() ? "/" : loose;
}

}  // namespace capfence
