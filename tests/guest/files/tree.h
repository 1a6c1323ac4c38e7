// A fresh tree of files for each case, on each kind of file system, and calls to send a puppet.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include <string>

#include "tests/guest/harness/fixture.h"

namespace capfence::test {

// On kBtrfs, "in" and "out" are two subvolumes, whose inode numbers coincide. On kMounts they are a
// bind mount and a stack of mounts. On kOverlay all that is planted starts in the lower layer.
enum class Ground : uint8_t { kTmpfs, kExt4, kOverlay, kBtrfs, kMounts };

// What a planted file holds.
inline const std::string kData = "data\n";

class TreeTest : public GuestTest {
 protected:
  explicit TreeTest(Ground ground = Ground::kTmpfs);

  // Once in each case. An entry that ends in a slash is a directory, and one that ends in "program"
  // is a copy of true(1).
  void Plant(const Strings& entries);
  std::string At(std::string_view relative) const { return fmt::format("{}/{}", root_, relative); }
  const std::string& root() const { return root_; }
  // Every name in the tree, with its mode, owner, count of links and content.
  std::string Snapshot() const;

  // A sandbox that holds nothing, or only the base profile.
  Puppet StartBare(const std::string& name = "agent", const Entry& entry = {});
  Puppet StartWithBase(const std::string& name = "agent");
  // To "agent". Scopes are relative to the tree, except for "**/NAME".
  Held Grant(std::string_view cls, const Strings& scopes, const Strings& except = {});
  // Applies a policy that allows all files but these.
  void Deny(const Strings& reading, const Strings& writing);

  Verdict NoRead(std::string_view relative) const;
  Verdict NoWrite(std::string_view relative) const;

 private:
  Strings ScopesAt(const Strings& scopes) const;

  Ground ground_;
  std::string root_;
};

class EachGroundTest : public TreeTest, public ::testing::WithParamInterface<Ground> {
 protected:
  EachGroundTest() : TreeTest(GetParam()) {}
};

std::string NameOfGround(const ::testing::TestParamInfo<Ground>& info);

#define CF_ON_EACH_GROUND(suite)                                                              \
  INSTANTIATE_TEST_SUITE_P(On, suite,                                                         \
                           ::testing::Values(Ground::kTmpfs, Ground::kExt4, Ground::kOverlay, \
                                             Ground::kBtrfs, Ground::kMounts),                \
                           NameOfGround)

// Unlike Daemon::Create and Daemon::Apply, these add nothing of their own.
void CreateBare(const Daemon& daemon, std::string_view name, Fields options = {});
std::string TomlList(const Strings& items);

void Mount(const std::string& source, const std::string& target, const char* type,
           unsigned long flags = 0, const std::string& options = "");
Fd OpenOutside(const std::string& path, int flags);
std::string ContentOf(const std::string& path);

// These return -1 and set errno, as system calls do.
namespace file {

long Open(const std::string& path, int flags);
// Opens and closes.
long Touch(const std::string& path, int flags);
// Fails with EBADMSG unless the file holds kData.
long Fetch(const std::string& path);
long Create(const std::string& path);
long MakeDirectory(const std::string& path);
long Truncate(const std::string& path);
long Remove(const std::string& path);
long Symlink(const std::string& target, const std::string& path);
long Link(const std::string& from, const std::string& to);
long Rename(const std::string& from, const std::string& to);
long Exchange(const std::string& one, const std::string& other);
long ReadByte(int fd);
long WriteByte(int fd);
// Runs a program in a child. Fails as execve did, with EINTR for a signal, or else with EBADMSG.
long Run(const std::string& path);

}  // namespace file
}  // namespace capfence::test
