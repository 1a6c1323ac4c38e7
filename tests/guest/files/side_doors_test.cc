// Ways to reach a file by another name, through another sandbox, or through the daemon.
#include <linux/fs.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/sysmacros.h>

#include "tests/guest/files/tree.h"

namespace capfence::test {
namespace {

class SideDoors : public TreeTest {
 protected:
  Json Check(const std::string& sandbox, const char* cls, const std::string& object) const {
    return capfenced
        .Post("/v1/sandboxes/" + sandbox + "/check", {{"class", cls}, {"object", object}})
        .Ok();
  }
};

TEST_F(SideDoors, NarrowingDoesNotNameADevice) {
  Plant({"in/"});
  const std::string device = At("in/kmsg");
  Checked(mknod(device.c_str(), S_IFCHR | 0600, makedev(1, 11)), "make a node");
  CreateBare(capfenced, "agent");
  Puppet child = StartBare("child");
  capfenced.Delegate(Grant("fs:write", {"in"}), "child", {{"scopes", List({device})}});
  EXPECT_THAT(child.Try(file::Touch, device, O_WRONLY), HasSubstr("isolation"));
  EXPECT_EQ(Check("child", "fs:write", device).Text("reason"), "isolation");

  capfenced.Delegate(Grant("fs:write", {"in/kmsg"}), "child");
  EXPECT_EQ(child.Try(file::Touch, device, O_WRONLY), kAllowed);
  EXPECT_EQ(Check("child", "fs:write", device)["allowed"], true);
}

TEST_F(SideDoors, ADelegateMovesOnlyWhatItCanRead) {
  Plant({"in/.env", "in/file", "in/app/.env", "in/open/"});
  CreateBare(capfenced, "agent");
  const Held reading = Grant("fs:read", {"in"}, {"**/.env"});
  Puppet child = StartBare("child");
  capfenced.Delegate(Grant("fs:write", {"in"}), "child");
  const std::string before = Snapshot();
  EXPECT_EQ(child.Try(file::Rename, At("in/.env"), At("in/new")), NoRead("in/.env"));
  EXPECT_EQ(child.Try(file::Link, At("in/.env"), At("in/new")), NoRead("in/.env"));
  capfenced.Delegate(reading, "child", {{"scopes", List({At("in/app")})}});
  EXPECT_EQ(child.Try(file::Rename, At("in/app"), At("in/open/app")), NoRead("in/app"));
  EXPECT_EQ(Snapshot(), before);

  capfenced.Delegate(reading, "child");
  EXPECT_EQ(child.Try(file::Rename, At("in/file"), At("in/new")), kAllowed);
  EXPECT_EQ(child.Try(file::Rename, At("in/app"), At("in/open/app")), kAllowed);
}

TEST_F(SideDoors, EveryLinkToAnExceptionIsKept) {
  Plant({"in/secret", "in/real/", "in/file"});
  Checked(file::Symlink("real", At("in/alias")), "link");
  Checked(file::Symlink("../second", At("in/real/first")), "link");
  Checked(file::Symlink("secret", At("in/second")), "link");
  Puppet agent = StartBare();
  Grant("fs:write", {"in"}, {"in/alias/first"});
  EXPECT_EQ(agent.Try(file::Remove, At("in/file")), kAllowed);
  for (const char* name : {"in/real/first", "in/second", "in/secret"}) {
    EXPECT_EQ(agent.Try(file::Remove, At(name)), NoWrite(name));
  }
}

TEST_F(SideDoors, ALinkToItselfIsAnError) {
  Plant({"in/"});
  Checked(file::Symlink("loop", At("in/loop")), "link");
  CreateBare(capfenced, "agent");
  EXPECT_THAT(capfenced.TryMint("agent", "fs:read", {At("in/loop")}).Text("detail"),
              HasSubstr("form a loop"));
}

TEST_F(SideDoors, NothingIsRenamedIntoScratch) {
  Plant({"in/app/.env"});
  const std::string scratch = capfenced
                                  .Create("agent", {{"scratch", true},
                                                    {"read_write", List({At("in")})},
                                                    {"except", List({"**/.env"})}})
                                  .Text("scratch");
  Puppet agent(capfenced, "agent");
  EXPECT_EQ(agent.Try(file::Create, scratch + "/home/file"), kAllowed);
  struct statx top{};
  Checked(statx(AT_FDCWD, scratch.c_str(), 0, 0, &top), "inspect " + scratch);
  EXPECT_NE(top.stx_attributes & STATX_ATTR_MOUNT_ROOT, 0);
  EXPECT_EQ(agent.Try(file::Rename, At("in/app"), scratch + "/home/app"), Unrecorded(EXDEV));
  capfenced.Act("destroy", "agent");
  Await("the scratch folder to go", [&] { return access(scratch.c_str(), F_OK) != 0; });
  EXPECT_EQ(ContentOf(At("in/app/.env")), kData);
}

TEST_F(SideDoors, WhereCaseIsIgnoredAnExclusionCoversEverything) {
  Plant({"in/disk/", "in/file"});
  const std::string image = At("image");
  OutputOf({"mkfs.ext4", "-q", "-O", "casefold", image, "4M"});
  OutputOf({"mount", "-o", "loop", image, At("in/disk")});
  for (const char* folder : {"in/disk/exact", "in/disk/folded"})
    Checked(file::MakeDirectory(At(folder)), folder);
  const int flags = FS_CASEFOLD_FL | FS_EXTENT_FL;
  Checked(ioctl(OpenOutside(At("in/disk/folded"), O_RDONLY).get(), FS_IOC_SETFLAGS, &flags),
          "fold");
  WriteFile(At("in/disk/exact/file"), kData);
  WriteFile(At("in/disk/folded/.env"), kData);

  for (const char* exception : {"**/.env", "in/disk/folded/.env", "in/file"}) {
    SCOPED_TRACE(exception);
    Puppet agent = StartBare();
    Grant("fs:read", {"in"}, {exception});
    WriteFile("/proc/sys/vm/drop_caches", "2");  // A dentry keeps the spelling that first found it.
    EXPECT_EQ(agent.Try(file::Fetch, At("in/disk/exact/file")), kAllowed);
    const bool elsewhere = std::string_view(exception) == "in/file";
    EXPECT_EQ(agent.Try(file::Fetch, At("in/disk/folded/.ENV")),
              elsewhere ? kAllowed : NoRead("in/disk/folded/.ENV"));
    capfenced.Act("destroy", "agent");
  }
  Checked(umount2(At("in/disk").c_str(), MNT_DETACH), "unmount");
}

TEST_F(SideDoors, ARenameLeavesNoWhiteout) {
  Plant({"in/file"});
  Puppet agent = StartBare();
  Grant("fs:write", {"in"});
  const auto move = [](const std::string& from, const std::string& to, unsigned flags) {
    return renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), flags);
  };
  EXPECT_THAT(agent.Try(move, At("in/file"), At("in/new"), RENAME_WHITEOUT),
              HasSubstr("isolation"));
  EXPECT_EQ(agent.Try(move, At("in/file"), At("in/new"), 0), kAllowed);
}

TEST_F(SideDoors, ASocketLoadsNoModule) {
  Puppet agent = StartBare();
  const int fd = agent.Must(socket, AF_UNIX, SOCK_DGRAM, 0);
  const auto request = [](int socket_fd, unsigned long number) {
    std::array<char, 64> argument{};
    return ioctl(socket_fd, number, argument.data());
  };
  EXPECT_EQ(agent.Try(request, fd, FIONREAD), kAllowed);
  EXPECT_EQ(agent.Try(request, fd, SIOCGIFBR), Isolated("ioctl 0x8940"));
  EXPECT_EQ(agent.Try(request, fd, SIOCGIFVLAN), Isolated("ioctl 0x8982"));
}

}  // namespace
}  // namespace capfence::test
