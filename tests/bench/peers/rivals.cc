#include "tests/bench/peers/rivals.h"

#include <fcntl.h>
#include <linux/landlock.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <csignal>
#include <filesystem>

#include "kernel/entry.h"
#include "policy/filter.h"
#include "policy/parser.h"

namespace capfence::test {
namespace {

// Everything up to the right to move files between folders, which Linux 6.1 has.
constexpr uint64_t kAllAccess = (LANDLOCK_ACCESS_FS_REFER << 1) - 1;
constexpr uint64_t kReading = LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR;
constexpr uint64_t kOfFiles =
    LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_WRITE_FILE;

void AddLandlockRule(const Fd& ruleset, Class cls, const std::string& path) {
  uint64_t access = kAllAccess & ~kReading & ~LANDLOCK_ACCESS_FS_EXECUTE;
  if (cls != Class::kFsWrite)
    access = cls == Class::kFsRead ? kReading : LANDLOCK_ACCESS_FS_EXECUTE;
  const Fd place(Checked(open(path.c_str(), O_PATH), "open " + path));
  const landlock_path_beneath_attr rule{
      std::filesystem::is_directory(path) ? access : access & kOfFiles, place.get()};
  Checked(syscall(SYS_landlock_add_rule, ruleset.get(), LANDLOCK_RULE_PATH_BENEATH, &rule, 0),
          "add a Landlock rule");
}

[[noreturn]] void Supervise(pid_t task, int numbers) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  int theirs = -1;
  if (read(numbers, &theirs, sizeof(theirs)) != sizeof(theirs)) _exit(1);
  const long listener = syscall(SYS_pidfd_getfd, syscall(SYS_pidfd_open, task, 0), theirs, 0);
  for (seccomp_notif call{};
       ioctl(static_cast<int>(listener), SECCOMP_IOCTL_NOTIF_RECV, &call) == 0; call = {}) {
    if (call.data.nr == SYS_openat || call.data.nr == SYS_connect) {
      std::array<char, 64> object{};
      const iovec here{object.data(), object.size()};
      const iovec there{std::bit_cast<void*>(call.data.args[1]), object.size()};
      process_vm_readv(task, &here, 1, &there, 1, 0);
    }
    seccomp_notif_resp reply{.id = call.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
    ioctl(static_cast<int>(listener), SECCOMP_IOCTL_NOTIF_SEND, &reply);
  }
  _exit(0);
}

}  // namespace

Confine UnderSeccomp(const Load& load) {
  return [filter = Checked(CompileFilter(Checked(ParsePolicy(load.policy, {})).syscalls))] {
    Checked(DropPrivileges());
    Checked(LoadFilter(filter));
  };
}

Confine UnderLandlock(const Load& load) {
  return [grants = load.AllGrants(), filter = UnderSeccomp(load)] {
    const landlock_ruleset_attr handled{kAllAccess};
    const Fd ruleset(Checked(syscall(SYS_landlock_create_ruleset, &handled, sizeof(handled), 0),
                             "make a Landlock ruleset"));
    for (const auto& [cls, scope] : grants) {
      if (const auto* place = std::get_if<PathScope>(&scope)) {
        AddLandlockRule(ruleset, cls, place->path);
      }
    }
    Checked(syscall(SYS_landlock_restrict_self, ruleset.get(), 0), "enter Landlock");
    filter();
  };
}

Confine UnderAppArmor(const Load& load) {
  std::string profile =
      "profile bench {\n  network inet,\n  deny /etc/shadow r,\n"
      "  deny /**/{.env,.ssh,id_rsa,.netrc}{,/**} rw,\n";
  for (const auto& [cls, scope] : load.AllGrants()) {
    const auto* place = std::get_if<PathScope>(&scope);
    if (place == nullptr || cls == Class::kFsExec) continue;
    profile += fmt::format("  {}{{,/,/**}} {},\n", place->path, cls == Class::kFsRead ? "r" : "w");
  }
  WriteFile(load.root + "/profile", profile + "}\n");
  OutputOf({"apparmor_parser", "--replace", "--skip-cache", "--base", load.root,
            load.root + "/profile"});
  return [] { WriteFile("/proc/self/attr/apparmor/current", "changeprofile bench"); };
}

Confine UnderSupervisor() {
  return [] {
    std::array<int, 2> numbers{};
    Checked(pipe(numbers.data()), "make a pipe");
    const pid_t task = getpid();
    if (Checked(fork(), "fork") == 0) Supervise(task, numbers[0]);
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    for (const int call : {SYS_openat, SYS_pread64, SYS_connect, SYS_sendto}) {
      Checked(seccomp_rule_add(filter, SCMP_ACT_NOTIFY, call, 0), "add a seccomp rule");
    }
    Checked(seccomp_load(filter), "load a seccomp filter");
    const int listener = seccomp_notify_fd(filter);
    Checked(write(numbers[1], &listener, sizeof(listener)), "tell the supervisor");
  };
}

}  // namespace capfence::test
