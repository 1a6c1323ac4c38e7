// What every fuzz target shares. Each defines Fuzz, which aborts on a broken invariant.
#pragma once

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace capfence {

void Fuzz(std::string_view input);

inline void Require(bool holds, const char* invariant) {
  if (holds) return;
  std::fprintf(stderr, "broken invariant: %s\n", invariant);
  std::abort();
}

// The parser refuses what is not UTF-8.
inline bool IsText(std::string_view text) {
  boost::json::error_code error;
  boost::json::parse(boost::json::serialize(boost::json::string_view(text)), error);
  return !error;
}

}  // namespace capfence

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  capfence::Fuzz({reinterpret_cast<const char*>(data), size});
  return 0;
}
