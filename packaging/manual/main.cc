// Usage: capfence-manual man|bash|help TEMPLATE
//
// Prints TEMPLATE with its line @GENERATED@ filled in. `help` reads a --help on standard input.
#include <unistd.h>

#include <cstdio>
#include <span>

#include "base/files.h"
#include "cli/commands/root.h"
#include "manual.h"

namespace capfence::cli {
namespace {

Result<std::string> Generate(std::string_view kind) {
  if (kind == "man") return ManCommands(RootCommand());
  if (kind == "bash") return CompletionTable(RootCommand());
  if (kind == "help") return ReadAll(STDIN_FILENO, "standard input").map(ManOptions);
  return Fail(Code::kBadRequest, "unknown kind {}", kind);
}

Result<> Fill(std::span<char*> words) {
  constexpr std::string_view kMark = "@GENERATED@\n";
  if (words.size() != 3) return Fail(Code::kBadRequest, "expected man|bash|help TEMPLATE");
  CF_ASSIGN(const std::string generated, Generate(words[1]));
  CF_ASSIGN(std::string text, ReadFile(words[2]));
  const size_t mark = text.find(kMark);
  if (mark == text.npos) return Fail(Code::kBadRequest, "{} has no place to fill", words[2]);
  return WriteAll(STDOUT_FILENO, "standard output", text.replace(mark, kMark.size(), generated));
}

}  // namespace
}  // namespace capfence::cli

int main(int argc, char** argv) try {
  const auto filled = capfence::cli::Fill({argv, argv + argc});
  if (!filled) std::fprintf(stderr, "capfence-manual: %s\n", filled.error().detail.c_str());
  return filled ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "capfence-manual: %s\n", error.what());
  return 1;
}
