#include "base/paths.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include <array>
#include <climits>
#include <filesystem>
#include <optional>

#include <algorithm>
#include "base/deadline.h"
#include "base/text.h"

namespace capfence {
namespace {

constexpr int kMostLinks = 40;

bool IsOnProc(const std::string& link) {
  const Fd file(open(link.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
  struct statfs mount{};
  return file && fstatfs(file.get(), &mount) == 0 && mount.f_type == PROC_SUPER_MAGIC;
}

// Nothing if `path` is not a link to follow.
Result<std::optional<std::string>> TargetOf(const std::string& path) {
  std::array<char, PATH_MAX> target;
  const ssize_t length = readlink(path.c_str(), target.data(), target.size());
  if (length >= 0 && !IsOnProc(path)) return std::string(target.data(), length);
  if (length >= 0 || errno == EINVAL || errno == ENOENT || errno == ENOTDIR) return std::nullopt;
  return Fail(Code::kBadScope, "{}", FailErrno("resolve {}", Quote(path)).value().detail);
}

Failure SymlinkLoop(const std::string& path) {
  return Fail(Code::kBadScope, "cannot resolve {}: its symlinks form a loop", Quote(path));
}

}  // namespace

Result<std::string> FollowLink(const std::string& path) {
  std::string resolved;
  std::string expanded;
  std::string_view rest = path;
  for (int links = 0; !rest.empty();) {
    const std::string_view name = rest.substr(0, rest.find('/'));
    rest.remove_prefix(std::min(name.size() + 1, rest.size()));
    if (name == ".." && !resolved.empty()) resolved.resize(resolved.rfind('/'));
    if (name.empty() || name == "." || name == "..") continue;
    std::string next = fmt::format("{}/{}", resolved, name);
    CF_ASSIGN(const auto target, TargetOf(next));
    if (!target) {
      resolved = std::move(next);
      continue;
    }
    // It stops at the next link, unless a ".." is to come, which only that link can settle.
    if (links > 0 && fmt::format("/{}/", rest).find("/../") == std::string::npos) {
      next = std::filesystem::path(fmt::format("{}/{}/.", next, rest))
                 .lexically_normal()
                 .parent_path();
      if (next == path) return SymlinkLoop(path);
      return next;
    }
    if (++links > kMostLinks) return SymlinkLoop(path);
    if (target->starts_with('/')) resolved.clear();
    rest = expanded = fmt::format("{}/{}", *target, rest);
  }
  return resolved.empty() ? "/" : resolved;
}

// Most paths can be resolved from the kernel's cache, which can't hang and so needs no thread.
Result<std::string> FollowLinkInTime(const std::string& path) {
  const open_how how{.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS | RESOLVE_CACHED};
  const Fd file(static_cast<int>(syscall(SYS_openat2, AT_FDCWD, path.c_str(), &how, sizeof(how))));
  if (file || errno == ENOENT) return path;
  return WithDeadline("resolve " + Quote(path), [path] { return FollowLink(path); });
}

LinkFollower ExceptIn(std::vector<std::string> exact, LinkFollower follow) {
  if (!follow || exact.empty()) return follow;
  return [exact = std::move(exact), follow = std::move(follow)](const std::string& path) {
    const auto leads_to = [&](const std::string& one) { return IsWithin(one, path); };
    return std::ranges::any_of(exact, leads_to) ? Result<std::string>(path) : follow(path);
  };
}

Result<std::vector<std::string>> SpellingsOf(const std::string& path, const LinkFollower& follow) {
  std::vector<std::string> spellings = {path};
  for (int links = 0; links <= kMostLinks; ++links) {
    CF_ASSIGN(std::string next, follow(spellings.back()));
    if (next == spellings.back()) return spellings;
    spellings.push_back(std::move(next));
  }
  return SymlinkLoop(path);
}

Result<std::string> ResolvePath(const std::string& path) {
  CF_ASSIGN(auto spellings, SpellingsOf(path, FollowLink));
  return std::move(spellings.back());
}

Result<Fd> OpenFolderExactly(const std::string& path) {
  return OpenExactly(path, O_RDONLY | O_DIRECTORY);
}

Result<Fd> OpenExactly(const std::string& path, int flags) {
  const open_how how{.flags = static_cast<uint64_t>(flags | O_CLOEXEC),
                     .resolve = RESOLVE_NO_SYMLINKS};
  Fd file(static_cast<int>(syscall(SYS_openat2, AT_FDCWD, path.c_str(), &how, sizeof(how))));
  if (!file) return FailErrno("open {}", Printable(path));
  return file;
}

bool IsWithin(std::string_view path, std::string_view folder) {
  return folder == "/" ||
         (path.starts_with(folder) && (path.size() == folder.size() || path[folder.size()] == '/'));
}

}  // namespace capfence
