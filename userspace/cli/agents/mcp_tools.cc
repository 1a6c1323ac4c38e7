#include "cli/agents/mcp_tools.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <vector>

#include "base/fd.h"
#include "base/text.h"
#include "cli/agents/setup.h"
#include "cli/command.h"

namespace capfence::cli {

namespace json = boost::json;

struct Argument {
  enum class Type : uint8_t { kText, kTexts, kNumber, kFlag };
  std::string_view name;
  Type type;
  std::string_view option;  // Empty for an operand.
  std::string_view description;
  bool required = false;
  std::string_view otherwise;  // The option's value if the argument is absent.
};

struct Tool {
  std::string_view name;
  Words command;
  std::string_view description;
  std::vector<Argument> arguments;
  bool only_reads = false;
};

namespace {

const std::vector<Tool>& Tools() {
  using enum Argument::Type;
  const Argument id = {"id", kNumber, "", "The request's number.", true};
  const Argument reason = {"reason", kText, "--reason",
                           "Why, for the sub-agent and for the record."};
  static const std::vector<Tool> kTools = {
      {"why",
       {"why"},
       "Explains the sandbox's latest denials, and what to ask for to mend each.",
       {},
       true},
      {"ask",
       {"ask"},
       "Asks the user for more access, and waits for the answer. If it is still pending, tell the "
       "user the command that approves it, and then call this again with the same arguments.",
       {{"class", kText, "",
         "fs:read, fs:write, fs:exec, net:connect, net:bind, net:http, unix:connect or secret:use.",
         true},
        {"scopes", kTexts, "", "Paths, or HOST:PORT. As few and as narrow as will do."},
        {"reason", kText, "--reason",
         "What you need it for, in a sentence that the user will read.", true},
        {"wait", kText, "--wait", "How long to wait, such as 30s or 5m. The default is 50s.", false,
         "50s"}}},
      {"capabilities",
       {"cap", "list"},
       "Lists what the sandbox and its sub-agents hold.",
       {},
       true},
      {"run_subagent",
       {"run"},
       "Runs a command in a child sandbox that has only the system's programs and what you pass "
       "on, which must be part of what you hold. Gives its output and its exit status.",
       {{"ro", kTexts, "--ro", "Paths that it may read and run."},
        {"rw", kTexts, "--rw", "Paths that it may also write."},
        {"except", kTexts, "--except", "Paths or hosts to leave out."},
        {"connect", kTexts, "--connect", "Each HOST:PORT."},
        {"secrets", kTexts, "--secret", "Names of secrets that it may use."},
        {"scratch", kFlag, "--scratch", "Give it a home and a temporary folder."},
        {"ttl", kText, "--ttl", "Its grants expire after this long, such as 10m."},
        {"name", kText, "--name", "A name for its sandbox."},
        {"command", kTexts, "", "The program and its arguments. No shell reads them.", true}}},
      {"list_requests",
       {"request", "list"},
       "Lists the pending requests of this sandbox and of its sub-agents.",
       {},
       true},
      {"approve_request",
       {"request", "approve"},
       "Gives a sub-agent what it has asked for, out of what you hold.",
       {{"scopes", kTexts, "--scope", "Only these parts of it."},
        {"ttl", kText, "--ttl", "It expires after this long."},
        reason,
        id}},
      {"deny_request", {"request", "deny"}, "Refuses a sub-agent's request.", {reason, id}},
  };
  return kTools;
}

json::object SchemaOf(const Argument& argument) {
  constexpr std::array kTypes = {"string", "array", "integer", "boolean"};
  json::object schema = {{"type", kTypes.at(static_cast<size_t>(argument.type))},
                         {"description", argument.description}};
  if (argument.type == Argument::Type::kTexts) schema["items"] = json::object{{"type", "string"}};
  return schema;
}

// Models often give one value where a list is asked for, and a number in quotes.
Result<Words> ValuesOf(const Argument& argument, const json::value* value) {
  using enum Argument::Type;
  if (value == nullptr || value->is_null()) {
    if (argument.required)
      return Fail(Code::kBadRequest, "the argument {} is missing", argument.name);
    return argument.otherwise.empty() ? Words() : Words{std::string(argument.otherwise)};
  }
  if (argument.type == kFlag && value->is_bool())
    return value->get_bool() ? Words{"true"} : Words();
  if (argument.type == kNumber && value->is_int64())
    return Words{std::to_string(value->get_int64())};
  Words texts;
  for (const json::value& item :
       argument.type == kTexts && value->is_array() ? value->get_array() : json::array(1, *value)) {
    if (argument.type == kFlag || !item.is_string() ||
        item.get_string().find('\0') != json::string::npos)
      return Fail(Code::kBadRequest, "the argument {} is not of its type", argument.name);
    texts.emplace_back(item.get_string());
  }
  return texts;
}

// Operands follow "--", so that none is taken for an option.
Result<Words> CommandLineOf(const Tool& tool, const json::object& arguments) {
  for (const auto& given : arguments) {
    if (std::ranges::count(tool.arguments, std::string_view(given.key()), &Argument::name) == 0)
      return Fail(Code::kBadRequest, "{} takes no argument {}", tool.name, Quote(given.key()));
  }
  Words words = {OwnProgram()};
  words.insert(words.end(), tool.command.begin(), tool.command.end());
  Words operands = {"--"};
  for (const Argument& argument : tool.arguments) {
    CF_ASSIGN(const Words values, ValuesOf(argument, arguments.if_contains(argument.name)));
    for (const std::string& value : values)
      argument.option.empty() ? operands.push_back(value)
                              : words.push_back(fmt::format("{}={}", argument.option, value));
  }
  words.insert(words.end(), operands.begin(), operands.end());
  return words;
}

Result<pid_t> Spawn(Words words, int output) {
  std::vector<char*> argv(words.size() + 1);
  std::ranges::transform(words, argv.begin(), [](std::string& word) { return word.data(); });
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
  pid_t child = 0;
  const int error = posix_spawn(&child, argv[0], &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return MakeSystemFailure(error, "start capfence");
  return child;
}

// Keeps the end, where a failure is. A command that is told to stop gets a second to finish.
std::string ReadOutput(int pipe, pid_t child, const std::atomic<bool>& stop) {
  constexpr size_t kMostBytes = size_t{64} << 10;
  constexpr int kTickMilliseconds = 100;
  std::string output;
  bool is_cut = false;
  std::array<char, 16384> block{};
  for (int ticks_left = 10; true;) {
    if (stop && ticks_left-- == 0) kill(child, SIGKILL);
    pollfd readable{.fd = pipe, .events = POLLIN};
    if (poll(&readable, 1, kTickMilliseconds) <= 0) continue;
    const ssize_t got = read(pipe, block.data(), block.size());
    if (got <= 0) break;
    output.append(block.data(), got);
    is_cut = is_cut || output.size() > kMostBytes;
    output.erase(0, output.size() - std::min(output.size(), kMostBytes));
  }
  return (is_cut ? "[the start is left out]\n" : "") + ShowDocument(output);
}

}  // namespace

json::array DescribeTools() {
  json::array tools;
  for (const Tool& tool : Tools()) {
    json::object properties;
    json::array required;
    for (const Argument& argument : tool.arguments) {
      properties[argument.name] = SchemaOf(argument);
      if (argument.required) required.emplace_back(argument.name);
    }
    const json::object schema = {
        {"type", "object"}, {"properties", properties}, {"required", required}};
    const json::object hints = {{"readOnlyHint", tool.only_reads}};
    tools.push_back(json::object{{"name", tool.name},
                                 {"description", tool.description},
                                 {"inputSchema", schema},
                                 {"annotations", hints}});
  }
  return tools;
}

const Tool* FindTool(std::string_view name) {
  const auto found = std::ranges::find(Tools(), name, &Tool::name);
  return found != Tools().end() ? &*found : nullptr;
}

Result<std::string> CallTool(const Tool& tool, const json::value& arguments,
                             const std::atomic<bool>& stop) {
  if (!arguments.is_null() && !arguments.is_object())
    return Fail(Code::kBadRequest, "the arguments are not an object");
  CF_ASSIGN(Words words,
            CommandLineOf(tool, arguments.is_object() ? arguments.get_object() : json::object()));
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return FailErrno("make a pipe");
  const Fd reader(ends[0]);
  CF_ASSIGN(const pid_t child, Spawn(std::move(words), Fd(ends[1]).get()));
  std::string output = ReadOutput(reader.get(), child, stop);
  int status = 0;
  waitpid(child, &status, 0);
  if (status == 0) return output;
  return Fail(Code::kIoError, "{}[{} {}]", output,
              WIFEXITED(status) ? "exit status" : "ended by signal",
              WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status));
}

}  // namespace capfence::cli
