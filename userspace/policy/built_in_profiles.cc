#include "policy/built_in_profiles.h"

#include <algorithm>
#include <array>

namespace capfence {
namespace {

// Caches are in the sandbox's own home, since a tool outside would run what is in the real ones.
// No path here may have a token in it, as ~/.npmrc, ~/.cargo and ~/.m2 can.
constexpr auto kProfiles = std::to_array<BuiltInProfile>({
    {"claude-code", "Claude Code", R"(agent = "claude-code"
workdir = true
home = "claude-code"
tool = ["claude", "node"]
ro = [
  "~/.volta", "~/.asdf", "~/.tool-versions", "~/.local/share/mise", "~/.local/share/pnpm/global",
]
env_secret = ["ANTHROPIC_API_KEY=api.anthropic.com", "CLAUDE_CODE_OAUTH_TOKEN=api.anthropic.com"]
connect = ["api.anthropic.com:443", "platform.claude.com:443"]
env = ["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1"]
)"},
    {"codex", "Codex", R"(agent = "codex"
workdir = true
nested = true
home = "codex"
tool = ["codex", "node"]
ro = [
  "~/.volta", "~/.asdf", "~/.tool-versions", "~/.local/share/mise", "~/.local/share/pnpm/global",
]
env_secret = ["OPENAI_API_KEY=api.openai.com", "CODEX_API_KEY=api.openai.com"]
connect = ["api.openai.com:443", "auth.openai.com:443", "chatgpt.com:443"]
)"},
    {"gemini", "Gemini CLI", R"(agent = "gemini"
workdir = true
home = "gemini"
tool = ["gemini", "node"]
ro = [
  "~/.volta", "~/.asdf", "~/.tool-versions", "~/.local/share/mise", "~/.local/share/pnpm/global",
]
env_secret = ["GEMINI_API_KEY=generativelanguage.googleapis.com"]
connect = [
  "generativelanguage.googleapis.com:443", "cloudcode-pa.googleapis.com:443",
  "oauth2.googleapis.com:443",
]
env = ["NO_BROWSER=true"]
)"},
    {"python", "pip, uv and pyenv, with PyPI", R"(workdir = true
home = "toolchains"
tool = ["python3", "uv"]
ro = [
  "/etc/pip.conf",
  "~/.pyenv",
  "~/.local/share/uv/python",
  "~/.asdf",
  "~/.tool-versions",
  "~/.local/share/mise",
]
connect = ["pypi.org:443", "files.pythonhosted.org:443"]
)"},
    {"node", "npm, pnpm, Yarn and Node's version managers, with the npm registry", R"(workdir = true
home = "toolchains"
tool = ["node", "npm", "pnpm", "yarn"]
ro = [
  "~/.nvm",
  "~/.volta",
  "~/.local/share/fnm",
  "~/.asdf",
  "~/.tool-versions",
  "~/.local/share/mise",
]
connect = ["registry.npmjs.org:443", "registry.yarnpkg.com:443"]
)"},
    {"rust", "Cargo and rustup, with crates.io", R"(workdir = true
home = "toolchains"
tool = ["cargo", "rustc"]
ro = ["~/.rustup", "~/.cargo/bin"]
connect = ["index.crates.io:443", "static.crates.io:443"]
)"},
    {"go", "Go, with its module proxy and checksum database", R"(workdir = true
home = "toolchains"
tool = ["go"]
ro = ["~/sdk", "~/.asdf", "~/.tool-versions", "~/.local/share/mise"]
connect = ["proxy.golang.org:443", "sum.golang.org:443"]
)"},
    {"java", "Maven, Gradle and SDKMAN, with Maven Central", R"(workdir = true
home = "toolchains"
tool = ["java", "mvn", "gradle"]
ro = ["/etc/maven", "~/.sdkman/candidates", "~/.asdf", "~/.tool-versions", "~/.local/share/mise"]
env = ["JAVA_HOME"]
connect = [
  "repo.maven.apache.org:443",
  "repo1.maven.org:443",
  "plugins.gradle.org:443",
  "plugins-artifacts.gradle.org:443",
]
)"},
});

}  // namespace

std::span<const BuiltInProfile> BuiltInProfiles() { return kProfiles; }

const BuiltInProfile* FindBuiltInProfile(std::string_view name) {
  const auto* found = std::ranges::find(kProfiles, name, &BuiltInProfile::name);
  return found != kProfiles.end() ? found : nullptr;
}

}  // namespace capfence
