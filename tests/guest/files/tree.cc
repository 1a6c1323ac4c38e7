#include "tests/guest/files/tree.h"

#include <fmt/format.h>
#include <linux/btrfs.h>
#include <spawn.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/wait.h>

#include <array>
#include <filesystem>
#include <set>

#include "base/files.h"
#include "base/text.h"

namespace capfence::test {
namespace {

namespace fs = std::filesystem;

std::string MountImage(const Strings& mkfs) {
  constexpr off_t kSize = 128 << 20;
  std::string directory = MakeTemporaryDirectory();
  const std::string image = directory + ".img";
  WriteFile(image, "");
  fs::resize_file(image, kSize);
  OutputOf(Concat(mkfs, {image}));
  OutputOf({"mount", "-o", "loop", image, directory});
  return directory;
}

// The disks stay mounted until the guest ends.
std::string NewRoot(Ground ground) {
  static int count = 0;
  std::string root;
  if (ground == Ground::kExt4) {
    static const std::string ext4 = MountImage({"mkfs.ext4", "-q", "-b", "4096"});
    root = fmt::format("{}/{}", ext4, ++count);
  } else if (ground == Ground::kBtrfs) {
    static const std::string btrfs = MountImage({"mkfs.btrfs", "-q", "--mixed"});
    root = fmt::format("{}/{}", btrfs, ++count);
  } else {
    root = MakeTemporaryDirectory() + "/tree";
  }
  fs::create_directory(root);
  return root;
}

void MakeSubvolume(const std::string& parent, std::string_view name) {
  btrfs_ioctl_vol_args arguments{};
  name.copy(arguments.name, name.size());
  Checked(ioctl(OpenOutside(parent, O_RDONLY).get(), BTRFS_IOC_SUBVOL_CREATE, &arguments),
          "create a subvolume");
}

void NestMounts(const std::string& root) {
  Mount("outer", root, "tmpfs");
  for (const char* name : {"/in", "/out", "-source/of/in"}) fs::create_directories(root + name);
  Mount(root + "-source/of/in", root + "/in", nullptr, MS_BIND);
  Mount("covered", root + "/out", "tmpfs");
  Mount("covering", root + "/out", "tmpfs");
}

void PlantEntry(const fs::path& path) {
  fs::create_directories(path.parent_path());
  if (!path.has_filename()) return;
  if (path.native().ends_with("program")) {
    static const std::string program = ContentOf("/usr/bin/true");
    WriteFile(path, program);
  } else {
    WriteFile(path, kData);
  }
  Checked(chmod(path.c_str(), 0755), "change a mode");
}

}  // namespace

TreeTest::TreeTest(Ground ground) : ground_(ground), root_(NewRoot(ground)) {}

void TreeTest::Plant(const Strings& entries) {
  if (ground_ == Ground::kMounts) NestMounts(root_);
  if (ground_ == Ground::kBtrfs) {
    MakeSubvolume(root_, "in");
    MakeSubvolume(root_, "out");
  }
  const std::string layer = ground_ == Ground::kOverlay ? root_ + "-lower" : root_;
  for (const std::string& entry : Concat({"in/", "out/"}, entries)) {
    PlantEntry(fs::path(layer) / entry);
  }
  if (ground_ != Ground::kOverlay) return;
  for (const char* name : {"-upper", "-work"}) fs::create_directory(root_ + name);
  Mount(
      "overlay", root_, "overlay", 0,
      fmt::format("lowerdir={0}-lower,upperdir={0}-upper,workdir={0}-work,redirect_dir=on", root_));
}

std::string TreeTest::Snapshot() const {
  std::set<std::string> lines;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(root_)) {
    struct stat status{};
    Checked(lstat(entry.path().c_str(), &status), "inspect a file");
    const std::string content = S_ISREG(status.st_mode) ? ContentOf(entry.path()) : "";
    if (S_ISDIR(status.st_mode)) status.st_nlink = 0;  // A copy-up changes it.
    lines.insert(fmt::format("{} {:o} {}:{} {} {:x}\n", Printable(entry.path().native()),
                             status.st_mode, status.st_uid, status.st_gid, status.st_nlink,
                             std::hash<std::string>()(content)));
  }
  return fmt::format("{}", fmt::join(lines, ""));
}

Puppet TreeTest::StartBare(const std::string& name, const Entry& entry) {
  CreateBare(capfenced, name);
  return {capfenced, name, entry};
}

Puppet TreeTest::StartWithBase(const std::string& name) {
  capfenced.Post("/v1/sandboxes", {{"name", name}}).Ok();
  return {capfenced, name};
}

Strings TreeTest::ScopesAt(const Strings& scopes) const {
  Strings absolute;
  for (const std::string& scope : scopes) {
    absolute.push_back(Printable(Escape(scope.starts_with("**/") ? scope : At(scope))));
  }
  return absolute;
}

Held TreeTest::Grant(std::string_view cls, const Strings& scopes, const Strings& except) {
  return capfenced.Mint("agent", cls, ScopesAt(scopes), {{"except", List(ScopesAt(except))}});
}

void TreeTest::Deny(const Strings& reading, const Strings& writing) {
  const std::string text = fmt::format(R"([classes]
"fs:read" = {{ allow = ["/"], deny = {} }}
"fs:write" = {{ allow = ["/"], deny = {} }}
"fs:exec" = {{ allow = ["/"] }}
)",
                                       TomlList(ScopesAt(reading)), TomlList(ScopesAt(writing)));
  capfenced.Post("/v1/epochs", {{"text", text}, {"apply", true}}).Ok();
}

Verdict TreeTest::NoRead(std::string_view relative) const {
  return NoCapability("fs:read", Escape(At(relative)));
}

Verdict TreeTest::NoWrite(std::string_view relative) const {
  return NoCapability("fs:write", Escape(At(relative)));
}

std::string NameOfGround(const ::testing::TestParamInfo<Ground>& info) {
  constexpr std::array kNames = {"tmpfs", "ext4", "overlay", "btrfs", "mounts"};
  return kNames.at(static_cast<size_t>(info.param));
}

void CreateBare(const Daemon& daemon, std::string_view name, Fields options) {
  options["name"] = name;
  options["base"] = false;
  daemon.Post("/v1/sandboxes", options).Ok();
}

std::string TomlList(const Strings& items) {
  return items.empty() ? "[]" : fmt::format("['{}']", fmt::join(items, "', '"));
}

void Mount(const std::string& source, const std::string& target, const char* type,
           unsigned long flags, const std::string& options) {
  Checked(mount(source.c_str(), target.c_str(), type, flags, options.c_str()), "mount " + target);
}

Fd OpenOutside(const std::string& path, int flags) {
  return Fd(Checked(file::Open(path, flags | O_CLOEXEC), "open " + path));
}

std::string ContentOf(const std::string& path) { return Checked(ReadFile(path)); }

namespace file {
namespace {

long FailWith(int error) {
  errno = error;
  return -1;
}

}  // namespace

long Open(const std::string& path, int flags) { return open(path.c_str(), flags, 0644); }

long Touch(const std::string& path, int flags) {
  const long fd = Open(path, flags);
  return fd < 0 ? fd : close(static_cast<int>(fd));
}

long Fetch(const std::string& path) {
  const Fd fd(open(path.c_str(), O_RDONLY));
  std::array<char, 64> bytes{};
  if (!fd || read(fd.get(), bytes.data(), bytes.size() - 1) < 0) return -1;
  return bytes.data() == kData ? 0 : FailWith(EBADMSG);
}

long Create(const std::string& path) {
  const Fd fd(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL, 0644));
  return fd ? write(fd.get(), kData.data(), kData.size()) : -1;
}

long MakeDirectory(const std::string& path) { return mkdir(path.c_str(), 0755); }

long Truncate(const std::string& path) { return truncate(path.c_str(), 0); }

long Remove(const std::string& path) { return unlink(path.c_str()); }

long Symlink(const std::string& target, const std::string& path) {
  return symlink(target.c_str(), path.c_str());
}

long Link(const std::string& from, const std::string& to) { return link(from.c_str(), to.c_str()); }

long Rename(const std::string& from, const std::string& to) {
  return rename(from.c_str(), to.c_str());
}

long Exchange(const std::string& one, const std::string& other) {
  return renameat2(AT_FDCWD, one.c_str(), AT_FDCWD, other.c_str(), RENAME_EXCHANGE);
}

long ReadByte(int fd) {
  char byte = 0;
  return pread(fd, &byte, 1, 0);
}

long WriteByte(int fd) { return pwrite(fd, "D", 1, 0); }

long Run(const std::string& path) {
  std::string name = "program";
  const std::array<char*, 2> arguments = {name.data(), nullptr};
  pid_t child = 0;
  const int error =
      posix_spawn(&child, path.c_str(), nullptr, nullptr, arguments.data(), &arguments.back());
  if (error != 0) return FailWith(error);
  int status = 0;
  if (waitpid(child, &status, 0) < 0) return -1;
  return status == 0 ? 0 : FailWith(WIFSIGNALED(status) ? EINTR : EBADMSG);
}

}  // namespace file
}  // namespace capfence::test
