#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/fd.h"

namespace capfence {

// An absolute path with its first symlink followed, or as it is if it has none. Unlike realpath, it
// takes names that do not exist yet as they are. It follows no link of /proc, which would lead to
// our own files rather than to the caller's. Fails with `bad_scope`.
Result<std::string> FollowLink(const std::string& path);
// The same for a path with no "." or "..", and fails with `io_error` if a file system on the way
// hangs.
Result<std::string> FollowLinkInTime(const std::string& path);
using LinkFollower = std::function<Result<std::string>(const std::string& path)>;
// Follows no link in the `exact` paths, which were seen to have none. A sandbox that can write
// there may have made one since. Unset if `follow` is.
LinkFollower ExceptIn(std::vector<std::string> exact, LinkFollower follow);

// `path`, then what it becomes with each link followed. The last is the place that it names.
Result<std::vector<std::string>> SpellingsOf(const std::string& path, const LinkFollower& follow);
Result<std::string> ResolvePath(const std::string& path);

// Follows no symlink anywhere in `path`, so that a sandbox that can write there can't redirect it.
Result<Fd> OpenFolderExactly(const std::string& path);
Result<Fd> OpenExactly(const std::string& path, int flags);

// Whether `path` is `folder` or beneath it. Both are resolved.
bool IsWithin(std::string_view path, std::string_view folder);

}  // namespace capfence
