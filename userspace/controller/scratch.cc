#include "controller/scratch.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include <filesystem>

#include "base/fd.h"
#include "base/paths.h"
#include "base/text.h"

namespace capfence {

// The folder itself stays root's, and is not granted.
Result<> ScratchFolders::Provide(NewSandbox& request) const {
  CF_ASSIGN(std::string folder, ResolvePath(parent_ + "/capfence-XXXXXX"));
  if (mkdtemp(folder.data()) == nullptr) return FailErrno("create a folder in {}", parent_);
  request.scratch = folder;
  // On a mount of its own, nothing can be renamed into it. Otherwise a sandbox could have us delete
  // a directory with files in it that the sandbox may not touch.
  if (mount(folder.c_str(), folder.c_str(), nullptr, MS_BIND, nullptr) != 0) {
    return FailErrno("make {} a mount", folder);
  }
  const Fd top(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  for (const char* name : {"home", "tmp"}) {
    if (mkdirat(top.get(), name, 0700) != 0) return FailErrno("create {}/{}", folder, name);
    const PathScope scope{fmt::format("{}/{}", folder, name)};
    request.grants.insert(request.grants.end(),
                          {{Class::kFsRead, scope}, {Class::kFsWrite, scope}});
    request.implied.push_back({Class::kFsExec, scope});
  }
  if (fchmod(top.get(), 0711) != 0) return FailErrno("open up {}", folder);
  return {};
}

// remove_all works by descriptor and follows no symlink, so a sandbox can't lead it elsewhere.
void ScratchFolders::Remove(const std::string& folder) {
  if (folder.empty()) return;
  AwaitRemovals({});
  removals_.push_back(std::async(std::launch::async, [folder] {
    umount2(folder.c_str(), MNT_DETACH | UMOUNT_NOFOLLOW);
    std::error_code error;
    std::filesystem::remove_all(folder, error);
    // Its tasks may still have been writing, or an earlier removal running. Another one follows.
    if (error && error != std::errc::directory_not_empty &&
        error != std::errc::no_such_file_or_directory) {
      spdlog::warn("cannot remove {}: {}", Printable(folder), error.message());
    }
  }));
}

void ScratchFolders::AwaitRemovals(std::chrono::milliseconds patience) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  removals_.remove_if([&](const std::future<void>& removal) {
    return removal.wait_until(deadline) == std::future_status::ready;
  });
}

}  // namespace capfence
