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

std::string_view Ellipsis(const Slot& slot) {
  const bool many = std::holds_alternative<std::vector<std::string>*>(slot) ||
                    std::holds_alternative<std::vector<uint64_t>*>(slot);
  return many ? "..." : "";
}

std::string Spell(const Option& option) {
  if (option.value_name.empty()) return Bold(option.name);
  return fmt::format("{} {}{}", Bold(option.name), Italic(option.value_name),
                     Ellipsis(option.slot));
}

std::string Synopsis(const Syntax& syntax, const std::string& path) {
  std::string line = Bold(path);
  for (const Operand& operand : syntax.operands) {
    const std::string name = fmt::format("{}{}", Italic(operand.name), Ellipsis(operand.slot));
    line += operand.required ? " " + name : " [" + name + "]";
  }
  for (const Option& option : syntax.options) {
    if (option.required) line += " " + Spell(option);
  }
  if (!syntax.options.empty()) line += fmt::format(" [{}]...", Italic("OPTION"));
  if (TakesCommandLine(syntax)) line += fmt::format(" {} {}...", Bold("--"), Italic("CMD"));
  return line;
}

std::string Describe(const Syntax& syntax, const std::string& path) {
  std::string text;
  if (syntax.command) {
    text = fmt::format(".SS \"{}\"\n{}\n.PP\n{}.\n", Roff(path), Synopsis(syntax, path),
                       Roff(syntax.summary));
    for (const Option& option : syntax.options) {
      text += fmt::format(".TP\n{}\n{}\n", Spell(option), Roff(option.help));
    }
    if (!syntax.example.empty()) {
      text += fmt::format(".PP\nExample: {}\n", Bold(path + " " + syntax.example));
    }
  }
  for (const Syntax& sub : syntax.subcommands) text += Describe(sub, path + " " + sub.name);
  return text;
}

}  // namespace

std::string ManCommands(const Syntax& grammar) { return Describe(grammar, grammar.name); }

std::string ManOptions(std::string_view help) {
  const size_t start = help.find("  -");
  return fmt::format(".nf\n{}.fi\n", Roff(help.substr(start, help.find("\nExample") - start)));
}

}  // namespace capfence::cli
