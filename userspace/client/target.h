#pragma once

#include <string>
#include <string_view>

#include "base/encoding.h"

namespace capfence {

// Builds the path and query of a request, percent-encoding whatever is added.
class Target {
 public:
  explicit Target(std::string_view route) : path_(route) {}

  Target& Segment(std::string_view bytes) {
    path_ += "/" + EncodePercents(bytes);
    return *this;
  }

  // Leaves out an empty value.
  Target& Query(std::string_view name, std::string_view bytes) {
    if (bytes.empty()) return *this;
    query_ += (query_.empty() ? "?" : "&") + std::string(name) + "=" + EncodePercents(bytes);
    return *this;
  }

  std::string text() const { return path_ + query_; }

 private:
  std::string path_;
  std::string query_;
};

}  // namespace capfence
