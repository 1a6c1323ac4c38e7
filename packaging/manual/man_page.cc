#include "manual.h"

namespace capfence::cli {
namespace {

// Text that comes out as it is, so that it can be pasted into a shell.
std::string Roff(std::string_view text) {
  std::string out;
  for (const char c : text) {
    if (c == '.' && (out.empty() || out.back() == '\n')) out += "\\&";
    if (c == '-') {
      out += "\\-";
    } else if (c == '\\') {
      out += "\\e";
    } else if (c == '\'') {
      out += "\\(aq";
    } else {
      out += c;
    }
  }
  return out;
}

std::string Bold(std::string_view text) { return "\\fB" + Roff(text) + "\\fR"; }
std::string Italic(std::string_view text) { return "\\fI" + Roff(text) + "\\fR"; }

std::string_view Ellipsis(const Slot& slot) { return TakesMany(slot) ? "..." : ""; }

std::string Spell(const Option& option) {
  if (option.value_name.empty()) return Bold(option.name);
  return fmt::format("{} {}{}", Bold(option.name), Italic(option.value_name),
                     Ellipsis(option.slot));
}

std::string Synopsis(const Command& command, const std::string& path) {
  std::string line = Bold(path);
  for (const Operand& operand : command.operands) {
    const std::string name = fmt::format("{}{}", Italic(operand.name), Ellipsis(operand.slot));
    line += operand.required ? " " + name : " [" + name + "]";
  }
  for (const Option& option : command.options) {
    if (option.required) line += " " + Spell(option);
  }
  if (!command.options.empty()) line += fmt::format(" [{}]...", Italic("OPTION"));
  if (command.command_line != nullptr) line += fmt::format(" {} {}...", Bold("--"), Italic("CMD"));
  return line;
}

std::string Describe(const Command& command, const std::string& path) {
  std::string text;
  if (command.run) {
    text = fmt::format(".SS \"{}\"\n{}\n.PP\n{}.\n", Roff(path), Synopsis(command, path),
                       Roff(command.summary));
    for (const Option& option : command.options) {
      text += fmt::format(".TP\n{}\n{}\n", Spell(option), Roff(option.help));
    }
    if (!command.example.empty()) {
      text += fmt::format(".PP\nExample: {}\n", Bold(fmt::format("{} {}", path, command.example)));
    }
  }
  for (const Command& sub : command.subcommands)
    text += Describe(sub, fmt::format("{} {}", path, sub.name));
  return text;
}

}  // namespace

std::string ManCommands(const Command& root) { return Describe(root, std::string(root.name)); }

std::string ManOptions(std::string_view help) {
  const size_t start = help.find("  -");
  return fmt::format(".nf\n{}.fi\n", Roff(help.substr(start, help.find("\nExample") - start)));
}

}  // namespace capfence::cli
