#include "graph/model.h"

#include <algorithm>
#include <charconv>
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

std::string FormatCapabilityId(CapabilityId id) { return fmt::format("cap_{:016x}", id); }

std::optional<CapabilityId> ParseCapabilityId(std::string_view text) {
  if (!text.starts_with("cap_")) return std::nullopt;
  CapabilityId id = 0;
  std::from_chars(text.data() + 4, text.data() + text.size(), id, 16);
  if (FormatCapabilityId(id) != text) return std::nullopt;
  return id;
}

std::vector<Fact> FactsOf(const Sandbox& sandbox) {
  std::vector<Fact> facts = {{"sandbox", sandbox.name},
                             {"sandbox_id", sandbox.id},
                             {"group", sandbox.group},
                             {"epoch", sandbox.epoch}};
  if (sandbox.learning) facts.push_back({"mode", "learn"});
  if (sandbox.owner != 0) facts.push_back({"owner", sandbox.owner});
  return facts;
}

void Extend(std::vector<Fact>& facts, const std::vector<Fact>& more) {
  for (const Fact& fact : more) {
    if (std::ranges::count(facts, fact.name, &Fact::name) == 0) facts.push_back(fact);
  }
}

std::string ListNames(const std::vector<std::string>& names) {
  constexpr size_t kShown = 10;
  std::string text;
  for (size_t i = 0; i < names.size() && i < kShown; ++i) text += (i > 0 ? ", " : "") + names[i];
  if (names.size() > kShown) text += fmt::format(" and {} more", names.size() - kShown);
  return text;
}

}  // namespace capfence
