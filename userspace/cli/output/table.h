#pragma once

#include <string>
#include <vector>

#include "cli/output/screen.h"

namespace capfence::cli {

struct Cell {
  std::string text;
  Tone tone = Tone::kPlain;
};

// Rows of cells, in aligned columns. Each cell is made printable. On a narrow screen cells wrap and
// are never cut, since the end of a scope can be the part that matters.
class Table {
 public:
  Table() = default;
  explicit Table(LongWords long_words) : long_words_(long_words) {}

  void Add(const std::vector<std::string>& row, Tone tone = Tone::kPlain);
  void AddCells(std::vector<Cell> row);
  std::string Render(const Screen& screen = Screen::Standard()) const;

 private:
  LongWords long_words_ = LongWords::kBreak;
  std::vector<std::vector<Cell>> rows_;
};

}  // namespace capfence::cli
