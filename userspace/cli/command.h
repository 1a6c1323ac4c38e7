// A command as data: its operands, options, help and handler. The parser, --help, the man page and
// the bash completion all read the same tree of these, which commands/root.h puts together.
#pragma once

#include <capfence/v1/client.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/error.h"
#include "cli/output/report.h"

namespace capfence::cli {

using Words = std::vector<std::string>;

// The variable that receives a value. Its type says how the value is read: a bool is a flag with no
// value, and a vector takes any number of values. A string gets the raw bytes, and the parser
// refuses an empty value, so an empty string means "not given".
using Slot =
    std::variant<bool*, std::string*, std::optional<uint64_t>*, Words*, std::vector<uint64_t>*>;

inline bool TakesMany(const Slot& slot) {
  return std::holds_alternative<Words*>(slot) ||
         std::holds_alternative<std::vector<uint64_t>*>(slot);
}

// For a request's optional field.
inline std::optional<std::string> IfGiven(std::string value) {
  return value.empty() ? std::nullopt : std::optional(std::move(value));
}

struct Operand {
  std::string_view name;
  Slot slot;
  bool required = true;
};

struct Option {
  std::string_view name;
  std::string_view value_name;  // Empty for a flag.
  Slot slot;
  std::string_view help;
  bool required = false;
};

using Options = std::vector<Option>;

inline Options operator+(Options first, const Options& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

struct Context {
  v1::Client client;
  bool as_json = false;
};

using Handler = std::function<Result<Report>(const Context&)>;

// The handler shares ownership of `flags`, which keeps the command's slots valid.
template <typename Flags>
Handler Bind(Result<Report> (*handler)(const Context&, const Flags&),
             const std::shared_ptr<Flags>& flags) {
  return [handler, flags](const Context& context) { return handler(context, *flags); };
}

struct Command {
  std::string_view name;
  std::string_view summary;
  std::string_view example;  // The words that follow the command's name.
  Handler run;               // Empty for a noun that only has subcommands, such as `policy`.
  std::vector<Operand> operands;
  Options options;
  // What the progress line says while the daemon is slow to reply.
  std::string_view activity = "waiting for the daemon";
  // Receives CMD, if this command launches one.
  Words* command_line = nullptr;
  std::vector<Command> subcommands;
  bool needs_root = false;    // Its example then has sudo.
  bool reads_secret = false;  // A stray word is likely its value, so no error quotes one.
};

// What --help prints. `path` is the command's full name, such as "capfence cap mint".
std::string HelpText(const Command& command, std::string_view path);

}  // namespace capfence::cli
