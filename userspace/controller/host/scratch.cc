#include "controller/host/scratch.h"

#include <spdlog/spdlog.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include <filesystem>

#include "base/fd.h"
#include "base/paths.h"
#include "base/text.h"

namespace capfence {

namespace {

std::string PathThrough(const Fd& folder, std::string_view name) {
  return fmt::format("/proc/self/fd/{}/{}", folder.get(), name);
}

}  // namespace

// The folder itself stays root's, and is not granted.
Result<> ScratchFolders::Provide(NewSandbox& request, const Owner& owner) const {
  const bool nested = request.parent != nullptr;
  if (nested && request.parent->scratch.empty()) {
    return Fail(Code::kScopeExceeds, "sandbox {} has no scratch folder to give a part of",
                request.parent->name);
  }
  CF_ASSIGN(const std::string place,
            nested ? Result<std::string>(request.parent->scratch + "/tmp") : ResolvePath(parent_));
  CF_ASSIGN(const Fd within, OpenFolderExactly(place));
  std::string pattern = PathThrough(within, "capfence-XXXXXX");
  if (mkdtemp(pattern.data()) == nullptr) return FailErrno("create a folder in {}", place);
  const std::string folder = (place == "/" ? "" : place) + pattern.substr(pattern.rfind('/'));
  request.scratch = folder;
  // On a mount of its own, nothing can be renamed into it. Otherwise a sandbox could have us delete
  // a directory with files in it that the sandbox may not touch.
  if (!nested && mount(folder.c_str(), folder.c_str(), nullptr, MS_BIND, nullptr) != 0) {
    return FailErrno("make {} a mount", folder);
  }
  CF_ASSIGN(const Fd top, OpenFolderExactly(folder));
  for (const char* name : {"home", "tmp"}) {
    if (mkdirat(top.get(), name, 0700) != 0) return FailErrno("create {}/{}", folder, name);
    const PathScope scope{fmt::format("{}/{}", folder, name)};
    CF_ASSIGN(const Fd made, OpenFolderExactly(scope.path));
    if (fchown(made.get(), owner.uid, owner.gid) != 0) return FailErrno("give away {}", scope.path);
    request.grants.insert(request.grants.end(),
                          {{Class::kFsRead, scope}, {Class::kFsWrite, scope}});
    request.implied.push_back({Class::kFsExec, scope});
  }
  if (fchmod(top.get(), 0711) != 0) return FailErrno("open up {}", folder);
  return {};
}

void ScratchFolders::Remove(const std::string& folder) {
  if (folder.empty()) return;
  waiting_.insert(folder);
  AwaitRemovals({});
}

// remove_all works by descriptor and follows no symlink, so a sandbox can't lead it elsewhere.
void ScratchFolders::StartRemoval(const std::string& folder) {
  const size_t slash = folder.rfind('/');
  Result<Fd> opened = OpenFolderExactly(folder.substr(0, std::max<size_t>(slash, 1)));
  if (!opened) return;
  removals_.push_back(std::async(std::launch::async, [folder, slash, within = std::move(*opened)] {
    const std::string path = PathThrough(within, folder.substr(slash + 1));
    umount2(path.c_str(), MNT_DETACH | UMOUNT_NOFOLLOW);
    std::error_code error;
    std::filesystem::remove_all(path, error);
    // Its tasks may still have been writing, or an earlier removal running. Another one follows.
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
    StartRemoval(waiting_.extract(waiting_.begin()).value());
  }
}

ScratchFolders::~ScratchFolders() {
  while (!waiting_.empty()) AwaitRemovals(std::chrono::milliseconds(10));
}

}  // namespace capfence
