// Every command, with its operands, options and help, as data.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "cli/parser.h"

namespace capfence::cli {

// Where a value goes. The type also says how it is read: a vector takes any number of values.
using Slot = std::variant<bool*, std::string*, std::optional<uint64_t>*, std::vector<std::string>*,
                          std::vector<uint64_t>*>;

struct Operand {
  std::string name;
  Slot slot;
  bool required = true;
};

struct Option {
  std::string name;
  std::string value_name;
  Slot slot;
  std::string help;
  bool required = false;
};

struct Syntax {
  std::string name;
  std::string summary;
  std::string example;
  std::optional<Command> command;  // None for a family, such as `policy`.
  std::vector<Operand> operands;
  std::vector<Option> options;
  std::vector<Syntax> subcommands;
};

// The slots point into `into`.
Syntax Grammar(Arguments& into);

}  // namespace capfence::cli
