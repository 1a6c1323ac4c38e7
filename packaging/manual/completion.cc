#include "manual.h"

namespace capfence::cli {
namespace {

// What capfence.bash.in offers for a value.
std::string_view KindOf(std::string_view value_name) {
  if (value_name == "FILE" || value_name == "PATH" || value_name == "OBJECT") return "file";
  if (value_name == "DIR") return "folder";
  if (value_name.starts_with("USER")) return "user";
  return "other";
}

std::string CaseBranches(const Command& command, const std::string& path) {
  std::string commands;
  std::string operands;
  std::string options;
  std::string inner;
  for (const Command& sub : command.subcommands) {
    commands += fmt::format(" {}", sub.name);
    inner += CaseBranches(sub, fmt::format("{} {}", path, sub.name));
  }
  for (const Operand& operand : command.operands) {
    operands += fmt::format(" {}", KindOf(operand.name));
  }
  for (const Option& option : command.options) {
    const std::string_view kind = option.value_name.empty() ? "flag" : KindOf(option.value_name);
    options += fmt::format(" [{}]={}", option.name, kind);
  }
  return fmt::format("    '{}') commands=({} ) operands=({} ) options=({} ) launches={} ;;\n{}",
                     path, commands, operands, options, command.command_line != nullptr, inner);
}

}  // namespace

std::string CompletionTable(const Command& root) {
  return CaseBranches(root, std::string(root.name));
}

}  // namespace capfence::cli
