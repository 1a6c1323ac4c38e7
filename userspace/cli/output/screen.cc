#include "cli/output/screen.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <clocale>
#include <cstdlib>
#include <cwchar>
#include "launch/inheritance.h"

namespace capfence::cli {
namespace {

struct Glyph {
  size_t bytes = 1;
  size_t columns = 1;
};

// The output is UTF-8 whatever the caller's locale is. Plain ASCII loads no locale.
Glyph FirstGlyph(std::string_view text) {
  if (static_cast<uint8_t>(text[0]) < 0x80) return {};
  Glyph glyph;
  while (glyph.bytes < text.size() && (text[glyph.bytes] & 0xc0) == 0x80) ++glyph.bytes;
  static auto* const kUtf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  if (kUtf8 == nullptr) return glyph;
  auto* const before = uselocale(kUtf8);
  wchar_t character = 0;
  std::mbstate_t state{};
  if (std::mbrtowc(&character, text.data(), text.size(), &state) == glyph.bytes) {
    if (const int columns = wcwidth(character); columns >= 0) glyph.columns = columns;
  }
  uselocale(before);
  return glyph;
}

// How many bytes fit in `width`: never none, so that wrapping ends.
size_t BytesThatFit(std::string_view text, size_t width) {
  size_t bytes = 0;
  for (size_t columns = 0; bytes < text.size();) {
    const Glyph glyph = FirstGlyph(text.substr(bytes));
    columns += glyph.columns;
    if (columns > width && bytes > 0) break;
    bytes += glyph.bytes;
  }
  return bytes;
}

}  // namespace

Screen Screen::Of(int fd) {
  if (isatty(fd) == 0) return {};
  winsize size{};
  if (ioctl(fd, TIOCGWINSZ, &size) != 0) size = {};
  const bool obeys = !launch::Variable("TERM").empty() && launch::Variable("TERM") != "dumb";
  return {size.ws_col, obeys, obeys && launch::Variable("NO_COLOR").empty()};
}

const Screen& Screen::Standard() {
  static const Screen kStandard = Of(STDOUT_FILENO);
  return kStandard;
}

std::string Screen::Paint(std::string_view text, Tone tone) const {
  constexpr std::array kCodes = {0, 1, 2, 32, 33, 31};  // By Tone.
  if (!colour || tone == Tone::kPlain || text.empty()) return std::string(text);
  return fmt::format("\x1b[{}m{}\x1b[0m", kCodes.at(static_cast<size_t>(tone)), text);
}

size_t Width(std::string_view text) {
  size_t columns = 0;
  while (!text.empty()) {
    const Glyph glyph = FirstGlyph(text);
    columns += glyph.columns;
    text.remove_prefix(glyph.bytes);
  }
  return columns;
}

std::vector<std::string_view> Wrap(std::string_view text, size_t width, LongWords long_words) {
  std::vector<std::string_view> lines;
  do {
    size_t end = BytesThatFit(text, width);
    if (end < text.size()) {
      const size_t space = text.rfind(' ', end);
      if (space != std::string_view::npos && space > 0) {
        end = space;
      } else if (long_words == LongWords::kKeep) {
        end = std::min(text.find(' ', end), text.size());
      }
    }
    lines.push_back(text.substr(0, end));
    text.remove_prefix(end);
    if (text.starts_with(' ')) text.remove_prefix(1);
  } while (!text.empty());
  return lines;
}

}  // namespace capfence::cli
