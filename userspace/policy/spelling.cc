#include "policy/spelling.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <vector>

namespace capfence {
namespace {

constexpr auto kSpaces = std::to_array<std::string_view>(
    {" ", "\t", "\n", "\v", "\f", "\r", "\u00a0", "\u200b", "\u202f", "\u3000", "\ufeff"});

// The insertions, deletions, replacements and swaps of neighbours that turn `a` into `b`.
size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<std::vector<size_t>> cost(a.size() + 1, std::vector<size_t>(b.size() + 1));
  for (size_t i = 0; i <= a.size(); ++i) cost[i][0] = i;
  for (size_t j = 0; j <= b.size(); ++j) cost[0][j] = j;
  for (size_t i = 1; i <= a.size(); ++i) {
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t replace = cost[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1);
      cost[i][j] = std::min({replace, cost[i - 1][j] + 1, cost[i][j - 1] + 1});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
      }
    }
  }
  return cost.back().back();
}

}  // namespace

std::string_view TrimStart(std::string_view text) {
  while (true) {
    const auto* space = std::ranges::find_if(kSpaces, [&](auto s) { return text.starts_with(s); });
    if (space == kSpaces.end()) return text;
    text.remove_prefix(space->size());
  }
}

std::string_view TrimEnd(std::string_view text) {
  while (true) {
    const auto* space = std::ranges::find_if(kSpaces, [&](auto s) { return text.ends_with(s); });
    if (space == kSpaces.end()) return text;
    text.remove_suffix(space->size());
  }
}

std::string Fold(std::string_view text) {
  std::string folded(TrimEnd(TrimStart(text)));
  for (char& c : folded) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return folded;
}

std::string DidYouMean(std::string_view typed, std::span<const std::string_view> words) {
  constexpr size_t kLongestWord = 64;
  const std::string folded = Fold(typed);
  if (folded.size() > kLongestWord) return "";
  std::string_view nearest;
  size_t to_beat = std::clamp<size_t>((folded.size() + 1) / 3, 1, 3) + 1;
  for (const std::string_view word : words) {
    const size_t distance = EditDistance(folded, word);
    if (distance >= to_beat) continue;
    nearest = word;
    to_beat = distance;
  }
  return nearest.empty() ? "" : fmt::format("; did you mean \"{}\"?", nearest);
}

}  // namespace capfence
