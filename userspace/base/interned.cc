#include "base/interned.h"

#include <algorithm>
#include <deque>
#include <mutex>

namespace capfence {
namespace {

std::mutex names_mutex;

std::deque<std::string>& Names() {
  static std::deque<std::string> names(1);
  return names;
}

}  // namespace

Interned::Interned(std::string_view text) {
  const std::lock_guard lock(names_mutex);
  index_ = static_cast<uint32_t>(std::ranges::find(Names(), text) - Names().begin());
  if (index_ == Names().size()) Names().emplace_back(text);
}

const std::string& Interned::text() const {
  const std::lock_guard lock(names_mutex);
  return Names()[index_];
}

}  // namespace capfence
