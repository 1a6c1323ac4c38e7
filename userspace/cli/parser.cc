// CLI11 finds the command and its options, and prints the help. Values and operands are read here,
// because CLI11 takes 010 for octal, wraps -1 around, and splits "[::1]" as a list.
#include "cli/parser.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>

#include "base/inside.h"
#include "base/text.h"
#include "cli/grammar.h"

namespace capfence::cli {
namespace {

using Words = std::vector<std::string>;

bool Launches(const Syntax& syntax) {
  return syntax.command == Command::kRun || syntax.command == Command::kExec ||
         syntax.command == Command::kLearn;
}

bool IsOption(std::string_view word) { return word.size() > 1 && word.starts_with('-'); }

bool TakesMany(const Slot& slot) {
  return std::holds_alternative<Words*>(slot) ||
         std::holds_alternative<std::vector<uint64_t>*>(slot);
}

std::string Usage(const Syntax& syntax, const std::string& path) {
  if (!syntax.command) return path + " COMMAND";
  std::string usage = path;
  for (const Operand& operand : syntax.operands) {
    const std::string name = operand.name + (TakesMany(operand.slot) ? "..." : "");
    usage += operand.required ? " " + name : " [" + name + "]";
  }
  for (const Option& option : syntax.options) {
    if (option.required) usage += fmt::format(" {} {}", option.name, option.value_name);
  }
  return usage + (Launches(syntax) ? " [OPTION]... -- CMD..." : " [OPTION]...");
}

class HelpFormatter : public CLI::Formatter {
 public:
  explicit HelpFormatter(std::string usage) : usage_(std::move(usage)) { column_width(28); }
  std::string make_usage(const CLI::App*, std::string) const override {
    return fmt::format("\nUsage: {}\n", usage_);
  }
  std::string make_positionals(const CLI::App*) const override { return ""; }
  std::string make_option_opts(const CLI::Option* option) const override {
    return option->get_option_text().empty() ? "" : " " + option->get_option_text();
  }

 private:
  std::string usage_;
};

void DeclareOption(CLI::App& app, const Option& option) {
  if (std::holds_alternative<bool*>(option.slot)) {
    app.add_flag(option.name)->description(option.help)->disable_flag_override();
    return;
  }
  CLI::Option* declared = app.add_option(option.name, CLI::callback_t(), option.help);
  declared->option_text(option.value_name + (TakesMany(option.slot) ? " ..." : ""))->take_all();
}

// `prefix` comes before each example. A command that no word names gets only its summary, since
// declaring them all would take longer than most take to run.
void Declare(CLI::App& app, const Syntax& syntax, const std::string& path, std::string_view prefix,
             std::span<const std::string> words) {
  app.formatter(std::make_shared<HelpFormatter>(Usage(syntax, path)));
  app.footer(fmt::format("Example:\n  {}{}{}{}", prefix, path, syntax.example.empty() ? "" : " ",
                         syntax.example));
  app.set_help_flag("-h,--help", "Print this help");
  app.allow_extras()->require_subcommand(0, 1)->prefix_command(Launches(syntax));
  for (const Option& option : syntax.options) DeclareOption(app, option);
  app.add_flag("--json")->description("Print JSON, for errors too")->disable_flag_override();
  // So that options can follow NAME, and CMD starts only at the next word.
  if (syntax.command == Command::kExec) app.add_option("NAME");
  for (const Syntax& sub : syntax.subcommands) {
    CLI::App& command = *app.add_subcommand(sub.name, sub.summary)->group("Commands");
    if (std::ranges::count(words, sub.name) > 0) {
      Declare(command, sub, path + " " + sub.name, prefix, words);
    }
  }
}

Result<> Store(const Slot& slot, std::string_view name, const std::string& value) {
  // An unset shell variable must not pass for "everything" or "the default".
  if (value.empty()) return Fail(Code::kBadRequest, "{} is empty", name);
  if (const auto* text = std::get_if<std::string*>(&slot)) {
    **text = value;
  } else if (const auto* texts = std::get_if<Words*>(&slot)) {
    (*texts)->push_back(value);
  } else if (const auto* flag = std::get_if<bool*>(&slot)) {
    **flag = true;
  } else if (const std::optional<uint64_t> number = ParseUnsigned(value); !number) {
    return Fail(Code::kBadRequest, "{} takes a whole decimal number, not {}", name, Quote(value));
  } else if (const auto* numbers = std::get_if<std::vector<uint64_t>*>(&slot)) {
    (*numbers)->push_back(*number);
  } else {
    *std::get<std::optional<uint64_t>*>(slot) = number;
  }
  return {};
}

Result<> StoreOptions(const CLI::App& app, const Syntax& syntax) {
  for (const Option& option : syntax.options) {
    const Words& values = app.get_option(option.name)->results();
    if (values.empty() && option.required) {
      return Fail(Code::kBadRequest, "{} {} is missing", option.name, option.value_name);
    }
    if (values.size() > 1 && !TakesMany(option.slot) && !option.value_name.empty()) {
      return Fail(Code::kBadRequest, "{} is given more than once", option.name);
    }
    for (const std::string& value : values) CF_TRY(Store(option.slot, option.name, value));
  }
  return {};
}

Result<> StoreOperands(const Syntax& syntax, const Words& words) {
  auto word = words.begin();
  for (const Operand& operand : syntax.operands) {
    if (word == words.end() && operand.required) {
      return Fail(Code::kBadRequest, "{} is missing", operand.name);
    }
    while (word != words.end()) {
      CF_TRY(Store(operand.slot, operand.name, *word++));
      if (!TakesMany(operand.slot)) break;
    }
  }
  if (word != words.end()) return Fail(Code::kBadRequest, "unexpected argument {}", Quote(*word));
  return {};
}

Result<> RefuseOptions(std::span<const std::string> words) {
  const auto option = std::ranges::find_if(words, IsOption);
  if (option == words.end()) return {};
  return Fail(Code::kBadRequest, "unknown option {}", Quote(*option));
}

// CLI11 would take the next word for the value of "--group=".
Result<> RefuseEmptyValues(std::span<const std::string> words) {
  for (const std::string_view word : words) {
    if (word.starts_with("--") && word.find('=') == word.size() - 1) {
      return Fail(Code::kBadRequest, "{} is empty", word.substr(0, word.size() - 1));
    }
  }
  return {};
}

// CLI11's message starts with the option, and goes on in terms of its own.
Failure Reword(const CLI::ArgumentMismatch& error) {
  const std::string_view message = error.what();
  const size_t colon = message.find(':');
  if (colon == std::string_view::npos) return Fail(Code::kBadRequest, "a flag takes no value");
  return Fail(Code::kBadRequest, "{} needs a value", message.substr(0, colon));
}

// Without "--", CMD starts at the first word that is not ours. It is refused if a later word could
// be ours too: `exec agent id --user nobody` must not quietly run as root.
Result<Words> FindCommand(const CLI::App& app, const std::optional<Words>& after_dashes) {
  Words loose = app.remaining();
  if (loose.empty()) {
    if (!after_dashes || after_dashes->empty()) return Fail(Code::kBadRequest, "CMD is missing");
    return *after_dashes;
  }
  CF_TRY(RefuseOptions(std::span(loose).first(1)));
  if (after_dashes) {
    return Fail(Code::kBadRequest, "unexpected argument {} before --", Quote(loose.front()));
  }
  for (const std::string& word : loose) {
    const std::string name = word.substr(0, word.find('='));
    if (name.starts_with("--") && app.get_option_no_throw(name) != nullptr) {
      return Fail(Code::kBadRequest, "{} could be for capfence or for CMD: put -- before CMD",
                  name);
    }
  }
  return loose;
}

// Descends to the command that was named, leaving its full name in `path`.
Result<> Read(const CLI::App& app, const Syntax& syntax, const std::optional<Words>& after_dashes,
              std::string& path, Arguments& into) {
  Words operands = app.remaining();
  if (!Launches(syntax)) CF_TRY(RefuseOptions(operands));
  if (!syntax.command || !app.get_subcommands().empty()) {
    for (const Option& option : syntax.options) {
      if (app.count(option.name) > 0)
        return Fail(Code::kBadRequest, "{} is out of place", option.name);
    }
    if (!operands.empty()) return Fail(Code::kBadRequest, "unknown command {}", Quote(operands[0]));
    std::string names;
    for (const Syntax& sub : syntax.subcommands) {
      names += (names.empty() ? "" : ", ") + sub.name;
      if (!app.got_subcommand(sub.name)) continue;
      path += " " + sub.name;
      return Read(*app.get_subcommand(sub.name), sub, after_dashes, path, into);
    }
    return Fail(Code::kBadRequest, "a command is missing: one of {}", names);
  }
  into.command = *syntax.command;
  if (Launches(syntax)) {
    operands = syntax.operands.empty() ? Words() : app.get_option("NAME")->results();
    CF_ASSIGN(into.launch.command, FindCommand(app, after_dashes));
  } else if (after_dashes) {
    operands.insert(operands.end(), after_dashes->begin(), after_dashes->end());
  }
  CF_TRY(StoreOperands(syntax, operands));
  return StoreOptions(app, syntax);
}

}  // namespace

Result<Arguments> ParseArguments(std::span<const std::string> words) {
  Arguments arguments;
  const Syntax grammar = Grammar(arguments);
  CLI::App app(grammar.summary, grammar.name);
  Declare(app, grammar, grammar.name, IsInSandbox() ? "" : "sudo ", words);
  app.set_version_flag("--version", CAPFENCE_VERSION, "Print the version");

  const auto dashes = std::ranges::find(words, "--");
  std::optional<Words> after_dashes;
  if (dashes != words.end()) after_dashes.emplace(dashes + 1, words.end());
  CF_TRY(RefuseEmptyValues({words.begin(), dashes}));
  try {
    app.parse(Words(std::make_reverse_iterator(dashes), words.rend()));
  } catch (const CLI::CallForHelp&) {
    return Arguments{.command = Command::kHelp, .help = app.help()};
  } catch (const CLI::CallForVersion&) {
    return Arguments{.command = Command::kVersion};
  } catch (const CLI::ArgumentMismatch& error) {
    return Reword(error);
  } catch (const CLI::Error& error) {
    return Fail(Code::kBadRequest, "{}", error.what());
  }
  std::string path = grammar.name;
  if (const Result<> read = Read(app, grammar, after_dashes, path, arguments); !read) {
    return Fail(Code::kBadRequest, "{}; see `{} --help`", read.error().detail, path);
  }
  return arguments;
}

bool WantsJson(std::span<const std::string> words) {
  const auto dashes = std::ranges::find(words, "--");
  return std::find(words.begin(), dashes, "--json") != dashes;
}

bool IsLaunch(std::span<const std::string> words) {
  const auto command = std::ranges::find_if_not(words, IsOption);
  return command != words.end() && (*command == "run" || *command == "exec" || *command == "learn");
}

}  // namespace capfence::cli
