#include "base/interned.h"

#include <algorithm>
#include <deque>

namespace capfence {
namespace {

std::deque<std::string>& Names() {
  static std::deque<std::string> names(1);
  return names;
}

}  // namespace

Interned::Interned(std::string_view text)
    : index_(static_cast<uint32_t>(std::ranges::find(Names(), text) - Names().begin())) {
  if (index_ == Names().size()) Names().emplace_back(text);
}

const std::string& Interned::text() const { return Names()[index_]; }

}  // namespace capfence
