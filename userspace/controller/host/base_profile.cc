#include "controller/host/base_profile.h"

#include <glob.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <span>

#include "base/paths.h"

namespace capfence {
namespace {

constexpr std::array kPrograms = {"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64"};

constexpr std::array kSinks = {"/dev/null", "/dev/zero", "/dev/full", "/dev/tty"};

// Nothing here may hold a secret on an ordinary machine.
constexpr std::array kReadable = {
    "/dev/random", "/dev/urandom",
    // The loader, locale and time.
    "/etc/ld.so.cache", "/etc/ld.so.preload", "/etc/locale.alias", "/etc/default/locale",
    "/etc/localtime", "/etc/timezone", "/etc/os-release", "/etc/debian_version",
    // Names of users, hosts and services.
    "/etc/passwd", "/etc/group", "/etc/nsswitch.conf", "/etc/hosts", "/etc/host.conf",
    "/etc/hostname", "/etc/resolv.conf", "/etc/gai.conf", "/etc/services", "/etc/protocols",
    // Certificates, but no keys.
    "/etc/ssl/certs", "/etc/ssl/openssl.cnf", "/etc/gnutls", "/etc/pki/ca-trust/extracted",
    "/etc/pki/tls/certs", "/etc/pki/tls/openssl.cnf", "/etc/crypto-policies",
    "/etc/ca-certificates/extracted", "/var/lib/ca-certificates",
    // The ssh client's settings, but not the server's or its keys.
    "/etc/ssh/ssh_config", "/etc/ssh/ssh_config.d", "/etc/ssh/ssh_known_hosts", "/etc/chromium",
    "/etc/chromium.d",
    // Shells and common tools.
    "/etc/profile", "/etc/profile.d", "/etc/bash.bashrc", "/etc/bash_completion",
    "/etc/bash_completion.d", "/etc/inputrc", "/etc/shells", "/etc/terminfo", "/etc/gitconfig",
    "/etc/gitattributes", "/etc/tmux.conf", "/etc/vim", "/etc/nanorc", "/etc/magic",
    "/etc/mime.types", "/etc/fonts", "/etc/perl", "/etc/python3*",
    // Not all of Java's folder, which may have a password for JMX.
    "/etc/java*/security", "/etc/java*/jvm*.cfg", "/etc/java*/jaxp.properties",
    "/etc/java*/net.properties", "/etc/java*/logging.properties",
    // What runtimes ask about the machine.
    "/proc/cpuinfo", "/proc/meminfo", "/proc/stat", "/proc/uptime", "/proc/loadavg",
    "/proc/version", "/proc/filesystems", "/proc/sys/vm", "/proc/sys/crypto",
    "/proc/sys/kernel/arch", "/proc/sys/kernel/osrelease", "/proc/sys/kernel/ngroups_max",
    "/proc/sys/kernel/pid_max", "/proc/sys/kernel/cap_last_cap", "/proc/sys/kernel/random",
    "/proc/sys/net/core/somaxconn", "/sys/devices/system/cpu", "/sys/devices/system/node",
    "/sys/kernel/mm/transparent_hugepage", "/sys/kernel/mm/hugepages", "/proc/cgroups",
    "/sys/fs/cgroup"};

// What bubblewrap asks before it maps any id.
constexpr std::array kForNamespaces = {
    "/proc/sys/kernel/overflowuid", "/proc/sys/kernel/overflowgid",
    "/proc/sys/kernel/unprivileged_userns_clone", "/proc/sys/user"};

std::vector<std::string> Expand(std::span<const char* const> patterns) {
  std::vector<std::string> paths;
  for (const char* pattern : patterns) {
    glob_t found{};
    if (glob(pattern, 0, nullptr, &found) == 0) {
      paths.insert(paths.end(), found.gl_pathv, found.gl_pathv + found.gl_pathc);
    }
    globfree(&found);
  }
  return paths;
}

void Add(Class cls, std::span<const char* const> patterns, std::vector<Grant>& grants) {
  for (const std::string& path : Expand(patterns)) {
    const Result<std::string> place = ResolvePath(path);
    if (!place || access(place->c_str(), F_OK) != 0) continue;
    const auto covers = [&](const Grant& grant) {
      return grant.cls == cls && IsWithin(*place, std::get<PathScope>(grant.scope).path);
    };
    if (std::ranges::none_of(grants, covers)) grants.push_back({cls, PathScope{*place}});
  }
}

}  // namespace

std::vector<Grant> BaseProfile(bool nested) {
  std::vector<Grant> grants;
  Add(Class::kFsRead, kPrograms, grants);
  Add(Class::kFsRead, kSinks, grants);
  Add(Class::kFsRead, kReadable, grants);
  if (nested) Add(Class::kFsRead, kForNamespaces, grants);
  Add(Class::kFsWrite, kSinks, grants);
  Add(Class::kFsExec, kPrograms, grants);
  return grants;
}

}  // namespace capfence
