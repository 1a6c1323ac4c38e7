// It works in two passes. The first sorts the words, and the second checks and stores them. So
// --help works on a line that is incomplete or has an unknown option.
#include "cli/parser.h"

#include <algorithm>
#include <map>

#include "base/text.h"

namespace capfence::cli {
namespace {

// The words that follow one name, up to the name of a subcommand. `capfence cap mint` has three.
struct Section {
  const Command* command = nullptr;
  std::string path;
  std::map<std::string_view, Words> values;  // By the option's name.
  Words unknown_options;
  Words operands;
  Words command_line;  // CMD, if it starts before any "--".
};

struct SortedWords {
  std::vector<Section> sections;
  Invocation::Action action = Invocation::Action::kRun;
};

bool IsOption(std::string_view word) { return word.size() > 1 && word.starts_with('-'); }

// "--group" for both "--group" and "--group=x".
std::string_view OptionName(std::string_view word) { return word.substr(0, word.find('=')); }

template <typename T>
const T* FindNamed(const std::vector<T>& items, std::string_view name) {
  const auto found = std::ranges::find(items, name, &T::name);
  return found != items.end() ? &*found : nullptr;
}

// Takes the option at the front of `words`, and its value.
Result<> TakeOption(std::span<const std::string>& words, SortedWords& sorted) {
  using enum Invocation::Action;
  Section& section = sorted.sections.back();
  const std::string& word = words.front();
  words = words.subspan(1);
  const std::string_view name = OptionName(word);
  const bool has_value = name.size() < word.size();
  const std::string value = has_value ? word.substr(name.size() + 1) : "true";
  const Option* option = FindNamed(section.command->options, name);
  if (name == "--help" || name.starts_with("-h")) {
    if (sorted.action == kRun) sorted.action = kPrintHelp;
  } else if (name == "--version" && sorted.sections.size() == 1) {
    sorted.action = kPrintVersion;
  } else if (option == nullptr && name != "--json") {
    section.unknown_options.push_back(word);
  } else if (option == nullptr || option->value_name.empty()) {
    if (value != "true") return Fail(Code::kBadRequest, "a flag takes no value");
    section.values[name] = {value};
  } else if (has_value) {
    section.values[name].push_back(value);
  } else {
    if (words.empty()) return Fail(Code::kBadRequest, "{} needs a value", name);
    section.values[name].push_back(words.front());
    words = words.subspan(1);
  }
  return {};
}

// `words` are those before any "--".
Result<SortedWords> SortWords(const Command& root, std::span<const std::string> words) {
  for (const std::string_view word : words) {
    if (word.starts_with("--") && OptionName(word).size() + 1 == word.size()) {
      return Fail(Code::kBadRequest, "{} is empty", OptionName(word));
    }
  }
  SortedWords sorted{{{&root, std::string(root.name)}}};
  while (!words.empty()) {
    Section& section = sorted.sections.back();
    const Command& command = *section.command;
    if (IsOption(words.front())) {
      CF_TRY(TakeOption(words, sorted));
      continue;
    }
    if (const Command* subcommand = FindNamed(command.subcommands, words.front())) {
      sorted.sections.push_back({subcommand, section.path + " " + words.front()});
    } else if (command.command_line && section.operands.size() == command.operands.size()) {
      section.command_line.assign(words.begin(), words.end());
      break;
    } else {
      section.operands.push_back(words.front());
    }
    words = words.subspan(1);
  }
  return sorted;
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

Result<> StoreOptions(Section& section) {
  for (const Option& option : section.command->options) {
    const Words& values = section.values[option.name];
    if (values.empty() && option.required) {
      return Fail(Code::kBadRequest, "{} {} is missing", option.name, option.value_name);
    }
    if (values.size() > 1 && !TakesMany(option.slot)) {
      return Fail(Code::kBadRequest, "{} is given more than once", option.name);
    }
    for (const std::string& value : values) CF_TRY(Store(option.slot, option.name, value));
  }
  return {};
}

Result<> StoreOperands(const Command& command, const Words& words) {
  auto word = words.begin();
  for (const Operand& operand : command.operands) {
    if (word == words.end() && operand.required) {
      return Fail(Code::kBadRequest, "{} is missing", operand.name);
    }
    while (word != words.end()) {
      CF_TRY(Store(operand.slot, operand.name, *word++));
      if (!TakesMany(operand.slot)) break;
    }
  }
  if (word == words.end()) return {};
  if (command.reads_secret)
    return Fail(Code::kBadRequest,
                "unexpected argument: the value comes from standard input, since other users can "
                "see a command line");
  return Fail(Code::kBadRequest, "unexpected argument {}", Quote(*word));
}

// Without "--", CMD starts at the first word that is not ours. It is refused if a later word could
// be ours too: `exec agent id --user nobody` must not quietly run as root.
Result<Words> FindCommandLine(const Section& section, const std::optional<Words>& after_dashes) {
  const Words& words = section.command_line;
  if (words.empty()) {
    if (!after_dashes || after_dashes->empty()) return Fail(Code::kBadRequest, "CMD is missing");
    return *after_dashes;
  }
  if (after_dashes) {
    return Fail(Code::kBadRequest, "unexpected argument {} before --", Quote(words.front()));
  }
  for (const std::string& word : words) {
    const std::string_view name = OptionName(word);
    if (name == "--help" || name == "--json" || FindNamed(section.command->options, name)) {
      return Fail(Code::kBadRequest, "{} could be for capfence or for CMD: put -- before CMD",
                  name);
    }
  }
  return words;
}

// Nothing but the options that every command takes may come between a noun and its subcommand.
Result<> CheckNoun(const Section& section, bool is_last) {
  for (const Option& option : section.command->options) {
    if (section.values.contains(option.name)) {
      return Fail(Code::kBadRequest, "{} is out of place", option.name);
    }
  }
  if (!section.operands.empty()) {
    return Fail(Code::kBadRequest, "unknown command {}", Quote(section.operands.front()));
  }
  if (!is_last) return {};
  Words names;
  for (const Command& subcommand : section.command->subcommands)
    names.emplace_back(subcommand.name);
  return Fail(Code::kBadRequest, "a command is missing: one of {}", Join(names));
}

Result<> ReadSection(Section& section, bool is_last, const std::optional<Words>& after_dashes) {
  const Command& command = *section.command;
  if (!section.unknown_options.empty()) {
    return Fail(Code::kBadRequest, "unknown option {}", Quote(section.unknown_options.front()));
  }
  if (!is_last || !command.run) return CheckNoun(section, is_last);
  if (command.command_line != nullptr) {
    CF_ASSIGN(*command.command_line, FindCommandLine(section, after_dashes));
  } else if (after_dashes) {
    section.operands.insert(section.operands.end(), after_dashes->begin(), after_dashes->end());
  }
  CF_TRY(StoreOperands(command, section.operands));
  return StoreOptions(section);
}

}  // namespace

Result<Invocation> ParseCommandLine(const Command& root, std::span<const std::string> words) {
  const auto dashes = std::ranges::find(words, "--");
  std::optional<Words> after_dashes;
  if (dashes != words.end()) after_dashes.emplace(dashes + 1, words.end());
  CF_ASSIGN(SortedWords sorted, SortWords(root, {words.begin(), dashes}));
  const Section& last = sorted.sections.back();
  Invocation invocation{sorted.action, last.command, last.path};
  if (invocation.action != Invocation::Action::kRun) return invocation;
  for (Section& section : sorted.sections) {
    if (const Result<> read = ReadSection(section, &section == &last, after_dashes); !read) {
      return Fail(Code::kBadRequest, "{}; see `{} --help`", read.error().detail, section.path);
    }
  }
  return invocation;
}

bool WantsJson(std::span<const std::string> words) {
  const auto dashes = std::ranges::find(words, "--");
  return std::find(words.begin(), dashes, "--json") != dashes;
}

bool IsLaunch(const Command& root, std::span<const std::string> words) {
  const auto name = std::ranges::find_if_not(words, IsOption);
  const Command* command = name != words.end() ? FindNamed(root.subcommands, *name) : nullptr;
  return command != nullptr && command->command_line != nullptr;
}

}  // namespace capfence::cli
