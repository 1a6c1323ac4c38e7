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

// `ps` is denied every task of the host, and would push out all else.
bool IsLookAtOtherTask(const RecentDenial& denial) {
  constexpr std::string_view kProc = "/proc/";
  const std::string& object = denial.object;
  return denial.reason == CF_ISOLATION &&
         (object.starts_with("trace pid ") ||
          (object.starts_with(kProc) && object.find_first_of("0123456789") == kProc.size()));
}

}  // namespace

bool RecentDenials::History::IsVisibleTo(const Principal& caller) const {
  if (caller.is_user()) return sandbox.owner == caller.owner();
  return May(caller, Action::kAdminister) || std::ranges::count(lineage, caller.sandbox()) > 0;
}

RecentDenials::History& RecentDenials::HistoryOf(const Graph& graph, const Sandbox& sandbox) {
  const auto [known, is_new] = histories_.try_emplace(sandbox.id);
  History& history = known->second;
  history.sandbox = sandbox;
  for (const Sandbox* at = &sandbox; is_new && at != nullptr; at = graph.ParentOf(*at)) {
    history.lineage.push_back(at->id);
  }
  return history;
}

void RecentDenials::Add(const Graph& graph, const Sandbox& sandbox, RecentDenial denial) {
  std::vector<RecentDenial>& denials = HistoryOf(graph, sandbox).denials;
  const auto same = std::ranges::find_if(denials, [&](const RecentDenial& earlier) {
    return (earlier.object == denial.object && earlier.cls == denial.cls &&
            earlier.reason == denial.reason) ||
           (IsLookAtOtherTask(earlier) && IsLookAtOtherTask(denial));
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

void RecentDenials::NoteForgotten(const Graph& graph, SandboxId id) {
  History& history = HistoryOf(graph, graph.sandboxes().at(id));
  for (RecentDenial& denial : history.denials) {
    if (const auto grant = GrantFor(denial.cls, denial.object))
      denial.context = ContextOf(graph, history.sandbox, *grant);
  }
  std::deque<SandboxId>& ended = history.denials.empty() ? ended_undenied_ : ended_;
  ended.push_back(id);
  if (ended.size() <= kEndedKept) return;
  histories_.erase(ended.front());
  ended.pop_front();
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
