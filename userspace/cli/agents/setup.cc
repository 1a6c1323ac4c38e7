#include "cli/agents/setup.h"

#include <boost/json/serialize.hpp>
#include <filesystem>

#include <sys/stat.h>
#include <unistd.h>
#include <boost/algorithm/hex.hpp>
#include "base/files.h"
#include "base/text.h"
#include "graph/crypto.h"
#include "graph/vault.h"
#include "launch/inheritance.h"

namespace capfence::cli {
namespace {

namespace fs = std::filesystem;
namespace json = boost::json;
using launch::Variable;

Result<> Save(const fs::path& file, const std::string& text) {
  if (ReadFile(file) == text) return {};
  CF_TRY(MakeDirectories(file.parent_path(), 0700));
  return ReplaceFile(file, text, 0600);
}

Result<> SaveJson(const fs::path& file, const json::object& value) {
  return Save(file, json::serialize(value) + "\n");
}

// A JSON string is one in TOML and in git's settings too.
std::string InQuotes(const std::string& text) { return json::serialize(json::string_view(text)); }

json::object McpServers() {
  return {{"capfence", json::object{{"command", OwnProgram()}, {"args", json::array{"mcp"}}}}};
}

json::object HooksFor(std::initializer_list<const char*> events) {
  const json::object hook = {{"type", "command"}, {"command", ShellWord(OwnProgram()) + " hook"}};
  json::object by_event;
  for (const char* event : events)
    by_event[event] = json::array{json::object{{"hooks", json::array{hook}}}};
  return {{"hooks", std::move(by_event)}};
}

json::object Manifest() {
  return {{"name", "capfence"}, {"version", CAPFENCE_VERSION}, {"mcpServers", McpServers()}};
}

// As a plugin, for this run only. Claude Code ignores TMPDIR for some of its files.
Result<> SetUpClaudeCode() {
  const fs::path plugin = Variable("TMPDIR") + "/.capfence-plugin";
  CF_TRY(SaveJson(plugin / ".claude-plugin/plugin.json", Manifest()));
  CF_TRY(SaveJson(plugin / "hooks/hooks.json", HooksFor({"PostToolUse", "PostToolUseFailure"})));
  const std::string others = Variable("CLAUDE_CODE_PLUGIN_DIRS");
  return launch::SetVariables(
      {{"CLAUDE_CODE_PLUGIN_DIRS", plugin.native() + (others.empty() ? "" : ":" + others)},
       {"CLAUDE_CODE_TMPDIR", Variable("TMPDIR")}});
}

// As an extension, since Gemini CLI reads settings for one run only from files that root owns.
Result<> SetUpGemini() {
  // A new home starts with these off, since their hosts are not granted.
  if (const std::string settings = Variable("HOME") + "/.gemini/settings.json";
      access(settings.c_str(), F_OK) != 0) {
    CF_TRY(
        SaveJson(settings, {{"privacy", json::object{{"usageStatisticsEnabled", false}}},
                            {"general", json::object{{"enableAutoUpdateNotification", false}}}}));
  }
  // For its commands it switches off git's system settings, which have the user's name.
  if (const std::string identity = Variable("GIT_CONFIG_SYSTEM"); !identity.empty()) {
    const std::string file = Variable("TMPDIR") + "/.capfence-gitconfig-global";
    CF_TRY(
        Save(file, fmt::format("[include]\npath = {}\npath = ~/.gitconfig\n", InQuotes(identity))));
    CF_TRY(launch::SetVariables({{"GIT_CONFIG_GLOBAL", file}}));
  }
  const fs::path extension = Variable("HOME") + "/.gemini/extensions/capfence";
  CF_TRY(SaveJson(extension / "gemini-extension.json", Manifest()));
  return SaveJson(extension / "hooks/hooks.json", HooksFor({"AfterTool"}));
}

// Codex's own sandbox hides this folder, and fails unless it can make and open it. Ours may only
// list it, since a Codex outside has its sockets there. Anybody could have put a link in its place.
Result<> AddCodexSocketFolder(std::vector<std::string>& readable) {
  const std::string folder = fmt::format("/tmp/codex-daemon-{}", geteuid());
  mkdir(folder.c_str(), 0700);
  struct stat status{};
  if (lstat(folder.c_str(), &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid())
    readable.push_back(folder);
  return {};
}

// Codex runs a hook only if its settings have the hash of the hook's entry, in this form. If a
// later Codex hashes another, it asks the user instead.
std::string CodexHashOf(const std::string& command) {
  const json::object hook = {
      {"async", false}, {"command", command}, {"timeout", 600}, {"type", "command"}};
  const Digest digest = Sha256(
      json::serialize(json::object{{"event_name", "post_tool_use"}, {"hooks", json::array{hook}}}));
  return "sha256:" + boost::algorithm::hex_lower(std::string(BytesOf(digest)));
}

// Codex takes its key from a file, and each run has another placeholder. A login of the user's
// stays.
Result<> SaveCodexKey(const fs::path& file) {
  const auto is_placeholder = [](const std::string& text) {
    return text.find(kPlaceholderMark) != std::string::npos;
  };
  if (const auto saved = ReadFile(file); saved && !is_placeholder(*saved)) return {};
  if (const std::string key = Variable("OPENAI_API_KEY"); is_placeholder(key))
    return SaveJson(file, {{"auth_mode", "apikey"}, {"OPENAI_API_KEY", key}});
  unlink(file.c_str());
  return {};
}

// Its settings are the user's to edit, so they are added to only once. They name a link, since this
// program may move.
Result<> SetUpCodex() {
  const fs::path folder = Variable("HOME") + "/.codex";
  const fs::path file = folder / "config.toml";
  const fs::path link = folder / "capfence";
  CF_TRY(MakeDirectories(folder, 0700));
  if (std::error_code error; read_symlink(link, error) != OwnProgram()) {
    remove(link, error);
    create_symlink(OwnProgram(), link, error);
  }
  CF_TRY(SaveCodexKey(folder / "auth.json"));

  // A new home starts with these off, since their hosts are not granted. Nor is /tmp, where Codex's
  // own sandbox would make mount points. Its background server would serve other sandboxes too.
  constexpr const char* kDefaults = R"(check_for_update_on_startup = false

[analytics]
enabled = false

[features]
plugins = false
daemon_auto_start = false

[sandbox_workspace_write]
exclude_slash_tmp = true
)";
  CF_ASSIGN(const std::string settings,
            access(file.c_str(), F_OK) == 0 ? ReadFile(file) : kDefaults);
  if (settings.find("[mcp_servers.capfence]") != std::string::npos) return {};
  const std::string hook = ShellWord(link.native()) + " hook";
  size_t earlier_hooks = 0;
  for (size_t at = 0; (at = settings.find("[[hooks.PostToolUse]]", at)) != std::string::npos; ++at)
    ++earlier_hooks;
  return Save(file, settings + fmt::format(R"(
[mcp_servers.capfence]
command = {}
args = ["mcp"]
env_vars = ["CAPFENCE_RUN_DIR"]
tool_timeout_sec = 600
tools.ask.approval_mode = "approve"

[[hooks.PostToolUse]]
hooks = [{{ type = "command", command = {} }}]

[hooks.state.{}]
trusted_hash = "{}"
)",
                                           InQuotes(link), InQuotes(hook),
                                           InQuotes(fmt::format("{}:post_tool_use:{}:0",
                                                                file.native(), earlier_hooks)),
                                           CodexHashOf(hook)));
}

}  // namespace

std::string OwnProgram() {
  std::error_code error;
  return fs::read_symlink("/proc/self/exe", error);
}

Result<AgentSetup> PrepareAgent(std::string_view agent, const std::optional<launch::User>& user) {
  AgentSetup setup{{OwnProgram()}};
  if (agent == "claude-code") {
    setup.inside = SetUpClaudeCode;
  } else if (agent == "codex") {
    setup.inside = SetUpCodex;
    CF_TRY(launch::ActAs(user, [&] { return AddCodexSocketFolder(setup.readable); }));
  } else if (agent == "gemini") {
    setup.inside = SetUpGemini;
  } else {
    return Fail(Code::kBadRequest, "--agent takes claude-code, codex or gemini, not {}",
                Quote(agent));
  }
  return setup;
}

}  // namespace capfence::cli
