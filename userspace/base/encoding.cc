#include "base/encoding.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>

#include "base/text.h"

namespace capfence {
namespace {

constexpr std::string_view kAlphabet =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
constexpr uint8_t kNoDigit = 0xff;

constexpr std::array<uint8_t, 256> kDigits = [] {
  std::array<uint8_t, 256> digits{};
  digits.fill(kNoDigit);
  for (size_t i = 0; i < kAlphabet.size(); ++i) {
    digits[static_cast<uint8_t>(kAlphabet[i])] = static_cast<uint8_t>(i);
  }
  return digits;
}();

}  // namespace

std::string EncodeBase64Url(std::string_view bytes) {
  std::string text((bytes.size() * 4 + 2) / 3, '\0');
  char* next = text.data();
  uint32_t pending = 0;
  int bits = 0;
  for (const char byte : bytes) {
    pending = pending << 8 | static_cast<uint8_t>(byte);
    for (bits += 8; bits >= 6; bits -= 6) *next++ = kAlphabet[pending >> (bits - 6) & 0x3f];
  }
  if (bits > 0) *next = kAlphabet[pending << (6 - bits) & 0x3f];
  return text;
}

std::optional<std::string> DecodeBase64Url(std::string_view text) {
  std::string bytes(text.size() * 3 / 4, '\0');
  char* next = bytes.data();
  uint32_t pending = 0;
  int bits = 0;
  for (const char c : text) {
    const uint8_t digit = kDigits[static_cast<uint8_t>(c)];
    if (digit == kNoDigit) return std::nullopt;
    pending = pending << 6 | digit;
    bits += 6;
    if (bits >= 8) {
      bits -= 8;
      *next++ = static_cast<char>(pending >> bits);
    }
  }
  const bool spare_bits_set = (pending & ((1U << bits) - 1)) != 0;
  if (bits == 6 || spare_bits_set) return std::nullopt;
  return bytes;
}

std::string EncodeBase64(std::string_view bytes) {
  std::string text = EncodeBase64Url(bytes);
  std::ranges::replace(text, '-', '+');
  std::ranges::replace(text, '_', '/');
  return text.append(-text.size() % 4, '=');
}

std::optional<std::string> DecodeBase64(std::string_view text) {
  std::string unpadded(text.substr(0, text.find_last_not_of('=') + 1));
  std::ranges::replace(unpadded, '+', '-');
  std::ranges::replace(unpadded, '/', '_');
  return DecodeBase64Url(unpadded);
}

std::string BigEndian(uint64_t number, size_t bytes) {
  std::string out;
  while (bytes-- > 0) out += static_cast<char>(number >> (8 * bytes));
  return out;
}

std::string EncodePercents(std::string_view bytes) {
  std::string text;
  for (const char c : bytes) {
    const bool plain = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
                       c == '-' || c == '_' || c == '.' || c == '~';
    text += plain ? std::string(1, c) : fmt::format("%{:02X}", static_cast<uint8_t>(c));
  }
  return text;
}

Result<std::string> DecodePercents(std::string_view text) {
  std::string bytes;
  for (size_t i = 0; i < text.size(); ++i) {
    auto byte = static_cast<uint8_t>(text[i]);
    if (byte == '%') {
      const std::string_view digits = text.substr(i + 1, 2);
      const char* end = digits.end();
      if (digits.size() != 2 || std::from_chars(digits.begin(), end, byte, 16).ptr != end) {
        return Fail(Code::kBadRequest, "a % in the URL is not followed by two hex digits");
      }
      i += 2;
    }
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

}  // namespace capfence
