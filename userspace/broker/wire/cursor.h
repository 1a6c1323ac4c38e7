// Reads a binary message from the front. Past its end it gives zeros and empty parts, and
// remembers.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace capfence::broker {

class Cursor {
 public:
  explicit Cursor(std::string_view bytes) : rest_(bytes) {}

  std::string_view rest() const { return rest_; }
  bool overran() const { return overran_; }

  std::string_view Take(size_t count) {
    overran_ = overran_ || count > rest_.size();
    const std::string_view taken = overran_ ? std::string_view() : rest_.substr(0, count);
    rest_.remove_prefix(overran_ ? rest_.size() : count);
    return taken;
  }

  // Big-endian.
  uint64_t Number(size_t bytes) {
    uint64_t number = 0;
    for (const char byte : Take(bytes)) number = number << 8 | static_cast<uint8_t>(byte);
    return number;
  }

  // The bytes that follow a count of them.
  std::string_view Counted(size_t count_bytes) { return Take(Number(count_bytes)); }

 private:
  std::string_view rest_;
  bool overran_ = false;
};

}  // namespace capfence::broker
