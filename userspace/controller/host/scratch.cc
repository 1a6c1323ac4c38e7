#include "controller/host/scratch.h"

#include <linux/capability.h>
#include <spdlog/spdlog.h>
#include <sys/fsuid.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <array>
#include <filesystem>
#include <functional>
#include <utility>

#include "base/fd.h"
#include "base/files.h"
#include "base/paths.h"
#include "base/text.h"
#include "kernel/mounts.h"

namespace capfence {

namespace {

namespace fs = std::filesystem;

constexpr std::array kParts = {"home", "tmp"};

std::string PathThrough(const Fd& folder, std::string_view name) {
  return fmt::format("/proc/self/fd/{}/{}", folder.get(), name);
}

// Runs `work` on a thread that can do to files only what this user can. Its other ids stay root's,
// or the user could signal it. These are the kernel's calls, since the C library's would change
// every thread.
Result<> WithFileRightsOf(const Owner& owner, const std::function<Result<>()>& work) {
  const auto restricted = [&]() -> Result<> {
    __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
    std::array<__user_cap_data_struct, 2> none{};
    if (syscall(SYS_setgroups, 0, nullptr) != 0) return FailErrno("act as user {}", owner.uid);
    setfsgid(owner.gid);
    setfsuid(owner.uid);
    if (std::cmp_not_equal(static_cast<uid_t>(setfsuid(owner.uid)), owner.uid) ||
        syscall(SYS_capset, &header, none.data()) != 0)
      return Fail(Code::kSystem, "cannot act as user {}", owner.uid);
    return work();
  };
  return std::async(std::launch::async, restricted).get();
}

// Build tools leave folders that their owner may not write. This goes by descriptor, since a
// sandbox may still be swapping those for links.
void OpenUp(const fs::path& folder, int depth = 0) {
  constexpr int kMostDepth = 256;
  const Fd opened(open(folder.c_str(), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  if (!opened || depth > kMostDepth) return;
  const std::string itself = PathThrough(opened, "");
  chmod(itself.c_str(), 0700);
  std::error_code error;
  for (fs::directory_iterator at(itself, error), end; at != end; at.increment(error))
    OpenUp(at->path(), depth + 1);
}

// A user can move things into the folder from outside, and some may be what they can't remove. So
// it is emptied with their rights, and root removes only the folders that it made.
void RemoveAsUser(const fs::path& top, uint32_t user, std::error_code& error) {
  constexpr gid_t kNoGroup = 65534;
  std::ignore = WithFileRightsOf({user, kNoGroup}, [&] {
    for (const char* name : kParts) {
      OpenUp(top / name);
      remove_all(top / name, error);
    }
    return Result<>();
  });
  error.clear();
  // A child's is in a folder of the user's, and is theirs.
  const Fd opened(open(top.c_str(), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  struct stat status{};
  if (!opened || fstat(opened.get(), &status) != 0) return;
  const auto remove_top = [&] {
    for (const char* name : kParts) unlinkat(opened.get(), name, AT_REMOVEDIR);
    if (rmdir(top.c_str()) != 0) error.assign(errno, std::generic_category());
    return Result<>();
  };
  std::ignore =
      status.st_uid == user ? WithFileRightsOf({user, kNoGroup}, remove_top) : remove_top();
}

// The folder itself is not granted.
Result<> MakeIn(const std::string& place, const Owner& owner, NewSandbox& request) {
  CF_ASSIGN(const Fd within, OpenFolderExactly(place));
  std::string pattern = PathThrough(within, "capfence-XXXXXX");
  if (mkdtemp(pattern.data()) == nullptr) return FailErrno("create a folder in {}", place);
  const std::string folder = (place == "/" ? "" : place) + pattern.substr(pattern.rfind('/'));
  request.scratch = folder;
  // On a mount of its own, nothing can be renamed into it. Otherwise a sandbox could have us delete
  // a directory with files in it that the sandbox may not touch.
  if (request.giver == nullptr &&
      mount(folder.c_str(), folder.c_str(), nullptr, MS_BIND, nullptr) != 0) {
    return FailErrno("make {} a mount", folder);
  }
  CF_ASSIGN(const Fd top, OpenFolderExactly(folder));
  for (const char* name : kParts) {
    if (mkdirat(top.get(), name, 0700) != 0) return FailErrno("create {}/{}", folder, name);
    const PathScope scope{fmt::format("{}/{}", folder, name)};
    CF_ASSIGN(const Fd made, OpenFolderExactly(scope.path));
    if (fchown(made.get(), owner.uid, owner.gid) != 0) return FailErrno("give away {}", scope.path);
    request.grants.insert(request.grants.end(),
                          {{Class::kFsRead, scope}, {Class::kFsWrite, scope}});
    request.implied.push_back({Class::kFsExec, scope});
  }
  // bubblewrap opens each folder above a mount point.
  if (fchmod(top.get(), 0755) != 0) return FailErrno("open up {}", folder);
  return {};
}

}  // namespace

Result<> ScratchFolders::Provide(NewSandbox& request, const Owner& owner, bool sees_parent) const {
  const Sandbox* parent = request.giver;
  if (parent == nullptr) {
    if (!sees_parent) CF_TRY(MakeDirectories(spare_, 0755));
    CF_ASSIGN(const std::string place, ResolvePath(sees_parent ? parent_ : spare_));
    return MakeIn(place, owner, request);
  }
  if (parent->scratch.empty()) {
    return Fail(Code::kScopeExceeds,
                "sandbox {} has no scratch folder to give a part of: leave out --scratch and "
                "--home, and give --rw on a folder",
                parent->name);
  }
  const auto make = [&] { return MakeIn(parent->scratch + "/tmp", owner, request); };
  return parent->owner != 0 ? WithFileRightsOf({parent->owner, owner.gid}, make) : make();
}

bool ScratchFolders::IsSeenBy(int pid) const {
  if (IdOfFile(fmt::format("/proc/{}/ns/mnt", pid)) == IdOfFile("/proc/self/ns/mnt")) return true;
  const std::string place = ResolvePath(parent_).value_or(parent_);
  const auto top_mount = [&](int process) {
    MountTable::Meaning meaning =
        MountTable(ReadFile(fmt::format("/proc/{}/mountinfo", process)).value_or(""))
            .MeaningOf(place);
    return meaning.empty() ? std::nullopt : std::optional(*meaning.begin());
  };
  const auto theirs = top_mount(pid);
  return !theirs || theirs == top_mount(getpid());
}

void ScratchFolders::Remove(const std::string& folder, uint32_t user) {
  if (folder.empty()) return;
  waiting_[folder] = user;
  AwaitRemovals({});
}

// remove_all works by descriptor and follows no symlink, so a sandbox can't lead it elsewhere.
void ScratchFolders::StartRemoval(const std::string& folder, uint32_t user) {
  const size_t slash = folder.rfind('/');
  Result<Fd> opened = OpenFolderExactly(folder.substr(0, std::max<size_t>(slash, 1)));
  if (!opened) return;
  removals_.push_back(
      std::async(std::launch::async, [folder, slash, user, within = std::move(*opened)] {
        const std::string path = PathThrough(within, folder.substr(slash + 1));
        umount2(path.c_str(), MNT_DETACH | UMOUNT_NOFOLLOW);
        std::error_code error;
        user != 0 ? RemoveAsUser(path, user, error) : void(fs::remove_all(path, error));
        // Its tasks may still have been writing, or an earlier removal running. Another one
        // follows.
        if (error && error != std::errc::directory_not_empty &&
            error != std::errc::no_such_file_or_directory) {
          spdlog::warn("cannot remove {}: {}", Printable(folder), error.message());
        }
      }));
}

void ScratchFolders::AwaitRemovals(std::chrono::milliseconds patience) {
  constexpr size_t kMostThreads = 16;
  const auto deadline = std::chrono::steady_clock::now() + patience;
  removals_.remove_if([&](const std::future<void>& removal) {
    return removal.wait_until(deadline) == std::future_status::ready;
  });
  while (!waiting_.empty() && removals_.size() < kMostThreads) {
    const auto next = waiting_.extract(waiting_.begin());
    StartRemoval(next.key(), next.mapped());
  }
}

ScratchFolders::~ScratchFolders() {
  while (!waiting_.empty()) AwaitRemovals(std::chrono::milliseconds(10));
}

}  // namespace capfence
