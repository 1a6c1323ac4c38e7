// A name in four bytes, for a field that many objects have and few names fill. Each name is kept
// until the process ends.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace capfence {

class Interned {
 public:
  Interned() = default;  // The empty name.
  explicit Interned(std::string_view text);

  const std::string& text() const;
  bool empty() const { return index_ == 0; }

 private:
  uint32_t index_ = 0;
};

}  // namespace capfence
