// The little that must be understood of crun's and runc's command line. The rest is passed on.
#pragma once

#include <string>
#include <vector>

#include "base/error.h"

namespace capfence::runtime {

using Words = std::vector<std::string>;

enum class Verb : uint8_t {
  kCreate,  // Or `run`.
  kExec,
  kOther,  // It starts no process in a container.
};

struct CommandLine {
  Words words;  // Without the program's name, and for kCreate without its bundle.
  Verb verb = Verb::kOther;
  size_t after_verb = 0;  // A position in `words`.
  std::string root;       // Where the runtime keeps its state, if that was given.
  std::string log;        // A file for errors, if that was given,
  bool logs_json = false;
  std::string id;  // Of the container. Empty if there is none.
  std::string bundle = ".", config = "config.json";
  std::string process;  // The file that describes an exec, if it has one.
  size_t preserved_descriptors = 0;
};

// It fills in `line` as far as it gets. A command that it doesn't know is refused, since that might
// start a process.
Result<> ReadCommandLine(Words words, CommandLine& line);

}  // namespace capfence::runtime
