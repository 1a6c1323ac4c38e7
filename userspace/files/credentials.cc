#include "files/credentials.h"

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <span>
#include <string>

namespace capfence {
namespace {

// Each stands for a path that ends so, and for all beneath it.
constexpr std::array kCredentials = {".ssh",
                                     ".gnupg",
                                     ".aws",
                                     ".azure",
                                     ".kube",
                                     ".docker",
                                     ".password-store",
                                     ".pki",
                                     ".mozilla",
                                     ".netrc",
                                     ".git-credentials",
                                     ".npmrc",
                                     ".pypirc",
                                     ".pgpass",
                                     ".my.cnf",
                                     ".vault-token",
                                     ".env",
                                     ".env.*",
                                     "*.key",
                                     "*.p12",
                                     "*.pfx",
                                     "*.kdbx",
                                     "*key*.pem",
                                     "id_rsa",
                                     "id_ecdsa",
                                     "id_ed25519",
                                     "credentials",
                                     "credentials.*",
                                     ".credentials.json",
                                     ".claude.json",
                                     "secrets",
                                     "secrets.*",
                                     ".config/gcloud",
                                     ".config/gh",
                                     ".config/hub",
                                     ".config/op",
                                     ".config/chromium",
                                     ".config/google-chrome",
                                     ".local/share/keyrings",
                                     ".local/share/capfence",
                                     ".m2/settings*.xml",
                                     ".gradle/gradle.properties",
                                     ".codex/auth.json",
                                     ".gemini/oauth_creds.json",
                                     "etc/shadow",
                                     "etc/gshadow",
                                     "etc/ssl/private",
                                     "ssh_host_*_key"};

// These have some of the above beneath them.
constexpr std::array kAbove = {"/",         "/etc",           "/etc/ssh", "/etc/ssl",   "/home",
                               "/root",     "/home/*",        "/?*/home", "/?*/home/*", "*/.config",
                               "*/.local",  "*/.local/share", "*/.cargo", "*/.claude",  "*/.codex",
                               "*/.gemini", "*/.m2",          "*/.gradle"};

constexpr std::array kPublic = {"known_hosts*", "*.pub", ".ssh/config", ".env.example"};

// The last names of `path`, as many as `pattern` has.
bool EndsWith(const std::string& path, std::string_view pattern) {
  size_t start = path.size();
  for (auto names = std::ranges::count(pattern, '/') + 1; names > 0; --names) {
    if (start == 0 || start == std::string::npos) return false;
    start = path.rfind('/', start - 1);
  }
  return fnmatch(std::string(pattern).c_str(), path.c_str() + start + 1, FNM_PATHNAME) == 0;
}

}  // namespace

bool HoldsCredentials(std::string_view path) {
  std::string at(path);
  const auto ends_so = [&](const char* pattern) { return EndsWith(at, pattern); };
  const auto is_above = [&](std::string_view pattern) {
    return pattern.starts_with("*/")
               ? EndsWith(at, pattern.substr(2))
               : fnmatch(std::string(pattern).c_str(), at.c_str(), FNM_PATHNAME) == 0;
  };
  if (!at.starts_with('/') || std::ranges::any_of(kPublic, ends_so)) return false;
  if (std::ranges::any_of(kAbove, is_above)) return true;
  for (; !at.empty(); at.resize(at.rfind('/'))) {
    if (std::ranges::any_of(kCredentials, ends_so)) return true;
  }
  return false;
}

bool MayReachCredentials(const PathScope& scope) {
  if (HoldsCredentials(scope.path)) return true;
  if (!scope.prefix) return false;
  const std::filesystem::path start = scope.path;
  for (const auto& table :
       {std::span<const char* const>(kCredentials), std::span<const char* const>(kAbove)}) {
    for (const std::filesystem::path entry : table) {
      for (const std::filesystem::path& name : entry.relative_path()) {
        if (name.native().starts_with(start.filename().native()) &&
            HoldsCredentials((start.parent_path() / name).native()))
          return true;
      }
    }
  }
  return false;
}

}  // namespace capfence
