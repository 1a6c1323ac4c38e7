#include "cli/output/table.h"

#include <algorithm>
#include <numeric>
#include <span>
#include <utility>

#include "base/text.h"

namespace capfence::cli {
namespace {

constexpr size_t kGap = 2;

// Takes up to `excess` from the widest columns, leaving each at least `least`. Returns the rest.
size_t Shrink(std::span<size_t> widths, size_t least, size_t excess) {
  for (; excess > 0 && !widths.empty(); --excess) {
    size_t& widest = *std::ranges::max_element(widths);
    if (widest <= least) break;
    --widest;
  }
  return excess;
}

// The first column shrinks last: it has the name or id that people copy.
void Fit(std::span<size_t> widths, size_t room) {
  constexpr size_t kReadable = 12;
  constexpr size_t kWidestGlyph = 2;
  const size_t total = std::accumulate(widths.begin(), widths.end(), kGap * (widths.size() - 1));
  if (total <= room) return;
  Shrink(widths, kWidestGlyph, Shrink(widths.subspan(1), kReadable, total - room));
}

std::string RenderRow(const std::vector<Cell>& row, const std::vector<size_t>& widths,
                      LongWords long_words, const Screen& screen) {
  std::vector<std::vector<std::string_view>> cells;
  size_t height = 1;
  for (size_t i = 0; i < row.size(); ++i) {
    height = std::max(height, cells.emplace_back(Wrap(row[i].text, widths[i], long_words)).size());
  }
  std::string text;
  for (size_t line = 0; line < height; ++line) {
    size_t padding = 0;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string_view piece = line < cells[i].size() ? cells[i][line] : "";
      if (!piece.empty()) {
        text.append(std::exchange(padding, 0), ' ').append(screen.Paint(piece, row[i].tone));
      }
      padding += widths[i] - std::min(widths[i], Width(piece)) + kGap;
    }
    text += '\n';
  }
  return text;
}

}  // namespace

void Table::Add(const std::vector<std::string>& row, Tone tone) {
  std::vector<Cell> cells;
  cells.reserve(row.size());
  for (const std::string& text : row) cells.push_back({text, tone});
  AddCells(std::move(cells));
}

void Table::AddCells(std::vector<Cell> row) {
  for (Cell& cell : row) cell.text = Printable(cell.text);
  rows_.push_back(std::move(row));
}

std::string Table::Render(const Screen& screen) const {
  std::vector<size_t> widths;
  for (const auto& row : rows_) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], Width(row[i].text));
  }
  if (screen.width != 0 && !widths.empty()) Fit(widths, screen.width);
  std::string text;
  for (const auto& row : rows_) text += RenderRow(row, widths, long_words_, screen);
  return text;
}

}  // namespace capfence::cli
