// What a terminal can show, and text measured in its columns.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace capfence::cli {

enum class Tone : uint8_t { kPlain, kStrong, kFaint, kGood, kWarning, kBad };

// The default is a pipe or a file: no width, and no escape codes.
struct Screen {
  static Screen Of(int fd);
  static const Screen& Standard();  // Of standard output.

  // `text` must be printable already.
  std::string Paint(std::string_view text, Tone tone) const;

  size_t width = 0;
  bool obeys_codes = false;
  bool colour = false;
};

// These two take valid UTF-8.
size_t Width(std::string_view text);

// At least one line. It breaks at a space where it can, and drops nothing but that space.
enum class LongWords : uint8_t { kBreak, kKeep };
std::vector<std::string_view> Wrap(std::string_view text, size_t width,
                                   LongWords long_words = LongWords::kBreak);

}  // namespace capfence::cli
