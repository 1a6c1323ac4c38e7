#include "runtime/command_line.h"

#include <algorithm>
#include <optional>
#include <span>

#include "base/text.h"

namespace capfence::runtime {
namespace {

using Names = std::span<const std::string_view>;

constexpr std::string_view kGlobalValues[] = {"root", "log",      "log-format",    "log-level",
                                              "criu", "rootless", "cgroup-manager"};
constexpr std::string_view kCreateValues[] = {
    "bundle", "b", "config", "f", "console-socket", "pid-file", "pidfd-socket", "preserve-fds"};
constexpr std::string_view kExecValues[] = {"process",
                                            "p",
                                            "console-socket",
                                            "pid-file",
                                            "pidfd-socket",
                                            "preserve-fds",
                                            "cwd",
                                            "env",
                                            "e",
                                            "user",
                                            "u",
                                            "additional-gids",
                                            "g",
                                            "process-label",
                                            "apparmor",
                                            "cap",
                                            "c",
                                            "cgroup"};
// Of the other commands. `update` has too many to list, and gets its id last.
constexpr std::string_view kOtherValues[] = {"format", "interval", "regex"};
constexpr std::string_view kOtherVerbs[] = {"checkpoint", "delete", "events", "features", "help",
                                            "kill",       "list",   "pause",  "ps",       "resume",
                                            "spec",       "start",  "state",  "update"};

struct Flag {
  std::string name, value;
  size_t words = 1;
};

// The flag at `at`, as -n, -nVALUE, --name, --name=VALUE, or one of `with_value` and then its
// value.
std::optional<Flag> FlagAt(const Words& words, size_t at, Names with_value) {
  if (at >= words.size() || !words[at].starts_with('-')) return std::nullopt;
  const std::string text = words[at].substr(words[at].starts_with("--") ? 2 : 1);
  const size_t equals = text.find('=');
  const std::string name = text.substr(0, equals);
  const auto takes_value = [&](const std::string& one) {
    return std::ranges::count(with_value, one) > 0;
  };
  if (!words[at].starts_with("--") && !takes_value(name) && takes_value(text.substr(0, 1)))
    return Flag{text.substr(0, 1), text.substr(1)};
  if (equals != std::string::npos) return Flag{name, text.substr(equals + 1)};
  return takes_value(name) && at + 1 < words.size() ? Flag{name, words[at + 1], 2} : Flag{name};
}

Result<> ReadOwnFlag(const Flag& flag, CommandLine& line) {
  if (flag.name == "process" || flag.name == "p") line.process = flag.value;
  if (flag.name != "preserve-fds") return {};
  constexpr uint64_t kMost = 1024;
  line.preserved_descriptors = ParseUnsigned(flag.value).value_or(kMost + 1);
  if (line.preserved_descriptors <= kMost) return {};
  return Fail(Code::kBadRequest, "--preserve-fds takes a number up to {}", kMost);
}

// Flags may follow the id, which here is the only other word.
Result<> ReadCreate(CommandLine& line) {
  for (size_t at = line.after_verb; at < line.words.size();) {
    const std::optional<Flag> flag = FlagAt(line.words, at, kCreateValues);
    if (!flag) {
      line.id = line.words[at++];
      continue;
    }
    const bool is_bundle = flag->name == "bundle" || flag->name == "b";
    if (is_bundle || flag->name == "config" || flag->name == "f") {
      (is_bundle ? line.bundle : line.config) = flag->value;
      const auto first = line.words.begin() + static_cast<ptrdiff_t>(at);
      line.words.erase(first, first + static_cast<ptrdiff_t>(flag->words));
      continue;
    }
    CF_TRY(ReadOwnFlag(*flag, line));
    at += flag->words;
  }
  return {};
}

// What follows the id is the command's own.
Result<> ReadUpToId(CommandLine& line, Names with_value) {
  size_t at = line.after_verb;
  while (const std::optional<Flag> flag = FlagAt(line.words, at, with_value)) {
    CF_TRY(ReadOwnFlag(*flag, line));
    at += flag->words;
  }
  if (at < line.words.size()) line.id = line.words[at];
  return {};
}

}  // namespace

Result<> ReadCommandLine(Words words, CommandLine& line) {
  line.words = std::move(words);
  size_t at = 0;
  while (const std::optional<Flag> flag = FlagAt(line.words, at, kGlobalValues)) {
    if (flag->name == "root") line.root = flag->value;
    if (flag->name == "log") line.log = flag->value;
    if (flag->name == "log-format") line.logs_json = flag->value == "json";
    at += flag->words;
  }
  if (at >= line.words.size()) return {};  // As with --version.
  const std::string verb = line.words[at];
  line.after_verb = at + 1;
  if (verb == "create" || verb == "run" || verb == "exec") {
    line.verb = verb == "exec" ? Verb::kExec : Verb::kCreate;
    CF_TRY(verb == "exec" ? ReadUpToId(line, kExecValues) : ReadCreate(line));
    if (line.id.empty() || line.id.find('/') != std::string::npos)
      return Fail(Code::kBadRequest, "`{}` takes the id of a container, with no slash", verb);
    return {};
  }
  if (verb == "restore")
    return Fail(Code::kBadRequest,
                "a restored container could not be enforced, so none is restored");
  if (std::ranges::count(kOtherVerbs, verb) == 0)
    return Fail(Code::kBadRequest, "there is no command {}: see --help", Quote(verb));
  if (verb != "update" && verb != "checkpoint") return ReadUpToId(line, kOtherValues);
  line.id = line.words.back();
  return {};
}

}  // namespace capfence::runtime
