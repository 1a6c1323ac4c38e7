#include "base/files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>
#include <cstdio>

#include "base/fd.h"
#include "base/text.h"

namespace capfence {

Result<std::string> ReadAll(int fd, std::string_view name, size_t max_bytes) {
  std::string bytes;
  std::array<char, 16384> block;
  while (true) {
    const ssize_t got = read(fd, block.data(), block.size());
    if (got == 0) return bytes;
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) return FailErrno("read {}", name);
    bytes.append(block.data(), static_cast<size_t>(got));
    if (bytes.size() > max_bytes) {
      return Fail(Code::kLimit, "{} is larger than {} bytes", name, max_bytes);
    }
  }
}

Result<std::string> ReadFile(const std::string& path, size_t max_bytes) {
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return FailErrno("open {}", path);
  return ReadAll(file.get(), path, max_bytes);
}

Result<std::string> ReadKeyFile(const std::string& path, std::string_view name) {
  constexpr size_t kFewestBytes = 32;
  constexpr size_t kMostBytes = 4096;
  const auto refuse = [&](std::string_view problem) {
    return Fail(Code::kBadRequest, "{} {} {}", name, Quote(path), problem);
  };
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (!file || fstat(file.get(), &status) != 0) {
    return refuse("can't be read: " + std::generic_category().message(errno));
  }
  if (!S_ISREG(status.st_mode)) return refuse("is not a regular file");
  if (status.st_uid != geteuid() || (status.st_mode & 077) != 0) {
    return refuse("must be private: give it to root, with mode 600");
  }
  Result<std::string> key = ReadAll(file.get(), path, kMostBytes);
  if (!key) return refuse("can't be used: " + key.error().detail);
  if (key->size() >= kFewestBytes) return key;
  return refuse(
      fmt::format("has {} bytes, and needs at least {}: `head -c 32 /dev/urandom` gives them",
                  key->size(), kFewestBytes));
}

Result<> WriteAll(int fd, std::string_view name, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t put = write(fd, bytes.data(), bytes.size());
    if (put < 0 && errno == EINTR) continue;
    if (put < 0) return FailErrno("write {}", name);
    bytes.remove_prefix(static_cast<size_t>(put));
  }
  return {};
}

Result<> ReplaceFile(const std::string& path, std::string_view bytes, mode_t mode) {
  const std::string staged = path + ".new";
  const Fd file(open(staged.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, mode));
  if (!file) return FailErrno("create {}", staged);
  Result<> written = WriteAll(file.get(), staged, bytes);
  if (written && (fdatasync(file.get()) != 0 || std::rename(staged.c_str(), path.c_str()) != 0)) {
    written = FailErrno("write {}", path);
  }
  if (!written) unlink(staged.c_str());
  return written;
}

FileId IdOfFile(const std::string& path) {
  struct stat file{};
  return stat(path.c_str(), &file) == 0 ? FileId(file.st_dev, file.st_ino) : FileId();
}

Result<> MakeDirectories(const std::string& path, mode_t mode) {
  const size_t last = path.find_last_not_of('/');
  for (size_t slash = path.find('/', 1); slash < last; slash = path.find('/', slash + 1)) {
    mkdir(path.substr(0, slash).c_str(), 0755);  // A failure shows in the last step.
  }
  if (mkdir(path.c_str(), mode) != 0 && errno != EEXIST) return FailErrno("create {}", path);
  return {};
}

}  // namespace capfence
