# shellcheck shell=bash
# The coding agents that long tests run, and only in a guest. Source cache.sh first.

readonly AGENT_PACKAGES=(@anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.4
  @google/gemini-cli@0.72.0 @modelcontextprotocol/sdk@1.32.3)

agents_dir() {
  cache_entry "agents-$(cksum <<<"${AGENT_PACKAGES[*]}" | cut -d ' ' -f 1)"
}

# None of their code runs here. Claude Code's own script would only make this link.
fetch_agents() {
  local claude=entry/lib/node_modules/@anthropic-ai/claude-code
  npm install --global --prefix entry --ignore-scripts --no-audit --no-fund "${AGENT_PACKAGES[@]}" >&2
  ln -f "$claude/node_modules/@anthropic-ai/claude-code-linux-x64/claude" "$claude/bin/claude.exe"
}

ensure_agents() {
  local dir
  dir=$(agents_dir)
  [[ -d $dir ]] || fill_entry "$dir" "${AGENT_PACKAGES[*]}" fetch_agents
}
