#include "cli/agents/setup.h"

#include <boost/json/serialize.hpp>
#include <filesystem>

#include "base/files.h"
#include "base/text.h"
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
  const fs::path extension = Variable("HOME") + "/.gemini/extensions/capfence";
  CF_TRY(SaveJson(extension / "gemini-extension.json", Manifest()));
  return SaveJson(extension / "hooks/hooks.json", HooksFor({"AfterTool"}));
}

Result<> SetUpCodex() { return {}; }

}  // namespace

std::string OwnProgram() {
  std::error_code error;
  return fs::read_symlink("/proc/self/exe", error);
}

Result<AgentSetup> FindAgentSetup(std::string_view agent) {
  if (agent == "claude-code") return SetUpClaudeCode;
  if (agent == "codex") return SetUpCodex;
  if (agent == "gemini") return SetUpGemini;
  return Fail(Code::kBadRequest, "--agent takes claude-code, codex or gemini, not {}",
              Quote(agent));
}

}  // namespace capfence::cli
