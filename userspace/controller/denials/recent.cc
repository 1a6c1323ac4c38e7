#include "controller/denials/recent.h"

#include <algorithm>
#include <ranges>

namespace capfence {
namespace {

constexpr size_t kMostObjectBytes = 8192;
constexpr size_t kEndedKept = 256;

size_t ObjectBytes(const std::vector<RecentDenial>& denials) {
  size_t bytes = 0;
  for (const RecentDenial& denial : denials) bytes += denial.object.size();
  return bytes;
}

}  // namespace

bool RecentDenials::History::IsVisibleTo(const Principal& caller) const {
  return May(caller, Action::kAdminister) || std::ranges::count(lineage, caller.sandbox()) > 0;
}

void RecentDenials::Add(const Graph& graph, const Sandbox& sandbox, RecentDenial denial) {
  const auto [known, is_new] = histories_.try_emplace(sandbox.id);
  History& history = known->second;
  history.sandbox = sandbox;
  for (const Sandbox* at = &sandbox; is_new && at != nullptr; at = graph.ParentOf(*at)) {
    history.lineage.push_back(at->id);
  }
  std::vector<RecentDenial>& denials = history.denials;
  const auto same = std::ranges::find_if(denials, [&](const RecentDenial& earlier) {
    return earlier.object == denial.object && earlier.cls == denial.cls &&
           earlier.reason == denial.reason;
  });
  if (same != denials.end()) {
    denial.count += same->count;
    denials.erase(same);
  }
  while (denials.size() >= kKept || ObjectBytes(denials) > kMostObjectBytes) {
    denials.erase(denials.begin());
  }
  denials.push_back(std::move(denial));
}

void RecentDenials::NoteEnded(SandboxId id) {
  if (histories_.contains(id)) ended_.push_back(id);
  if (ended_.size() <= kEndedKept) return;
  histories_.erase(ended_.front());
  ended_.pop_front();
}

std::vector<RecentDenials::Entry> RecentDenials::Latest(const Principal& caller,
                                                        std::optional<SandboxId> only) const {
  std::vector<Entry> entries;
  const auto end = only ? histories_.upper_bound(*only) : histories_.end();
  for (auto at = histories_.lower_bound(only.value_or(0)); at != end; ++at) {
    if (!at->second.IsVisibleTo(caller)) continue;
    for (const RecentDenial& denial : at->second.denials) {
      entries.push_back({&at->second.sandbox, &denial});
    }
  }
  const auto kept = entries.begin() + std::min<ptrdiff_t>(kKept, std::ssize(entries));
  std::ranges::partial_sort(entries, kept, std::greater(),
                            [](const Entry& entry) { return entry.denial->time; });
  entries.erase(kept, entries.end());
  return entries;
}

std::optional<SandboxId> RecentDenials::FindEnded(const Principal& caller,
                                                  std::string_view full_name) const {
  for (const auto& [id, history] : std::views::reverse(histories_)) {
    if (history.sandbox.name == full_name && history.IsVisibleTo(caller)) return id;
  }
  return std::nullopt;
}

}  // namespace capfence
