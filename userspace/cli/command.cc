#include "cli/command.h"

namespace capfence::cli {
namespace {

std::string Usage(const Command& command) {
  if (!command.run) return " COMMAND";
  std::string usage;
  for (const Operand& operand : command.operands) {
    const std::string name = std::string(operand.name) + (TakesMany(operand.slot) ? "..." : "");
    usage += operand.required ? " " + name : " [" + name + "]";
  }
  for (const Option& option : command.options) {
    if (option.required) usage += fmt::format(" {} {}", option.name, option.value_name);
  }
  return usage + (command.command_line != nullptr ? " [OPTION]... -- CMD..." : " [OPTION]...");
}

// A name that is too long for its column gets a line to itself.
std::string HelpRow(std::string_view name, std::string_view help) {
  constexpr size_t kWidth = 26;
  if (name.size() >= kWidth) return fmt::format("  {}\n{}", name, HelpRow("", help));
  return fmt::format("  {:{}}{}\n", name, kWidth, help);
}

}  // namespace

std::string HelpText(const Command& command, std::string_view path) {
  std::string text =
      fmt::format("{}\n\nUsage: {}{}\n\nOptions:\n", command.summary, path, Usage(command));
  text += HelpRow("-h,--help", "Print this help");
  for (const Option& option : command.options) {
    text += HelpRow(fmt::format("{}{}{}{}", option.name, option.value_name.empty() ? "" : " ",
                                option.value_name, TakesMany(option.slot) ? " ..." : ""),
                    option.help);
  }
  text += HelpRow("--json", "Print JSON, for errors too");
  const bool is_root = path == command.name;
  if (is_root) text += HelpRow("--version", "Print the version");
  if (!command.subcommands.empty()) text += "\nCommands:\n";
  for (const Command& sub : command.subcommands) text += HelpRow(sub.name, sub.summary);
  return fmt::format("{}\nExample:\n  {}{}{}{}\n", text, command.needs_root ? "sudo " : "", path,
                     command.example.empty() ? "" : " ", command.example);
}

}  // namespace capfence::cli
