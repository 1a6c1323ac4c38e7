// Random trees, policies, grants, commits and moves: the hooks and `capfence check` must always
// agree.
//
// CAPFENCE_TEST_SEED names the first seed, and CAPFENCE_TEST_SEEDS how many to try.
#include <sys/mount.h>
#include <sys/un.h>

#include <array>
#include <cstdlib>
#include <filesystem>
#include <future>
#include <random>
#include <set>
#include <thread>

#include "base/paths.h"
#include "base/text.h"
#include "tests/guest/agents/agent.h"
#include "tests/guest/files/tree.h"

namespace capfence::test {
namespace {

const Strings kClasses = {"fs:read", "fs:write", "fs:exec", "unix:connect", "net:connect"};
const Strings kEntryNames = {
    "a", "b", ".env", ".key", "x \xff", "0123456789abcdef", "0123456789abcdefg"};
const Strings kNetworks = {"127.0.0.0/8", "127.0.1.0/24", "127.0.1.1", "127.0.0.0/16:80",
                           "127.0.2.1:80-443"};
const Strings kAbstractNames = {"@differential", "@differential-0123456789"};

std::pair<sockaddr_un, socklen_t> UnixAddress(const std::string& name) {
  sockaddr_un address{.sun_family = AF_UNIX};
  name.copy(address.sun_path, sizeof(address.sun_path));
  if (name.starts_with('@')) address.sun_path[0] = 0;
  return {address, offsetof(sockaddr_un, sun_path) + name.size()};
}

long Reach(const std::string& name) {
  const auto [address, size] = UnixAddress(name);
  const Fd client(socket(AF_UNIX, SOCK_DGRAM, 0));
  return connect(client.get(), reinterpret_cast<const sockaddr*>(&address), size);
}

// The files are not programs, so an exec that is allowed ends in ENOEXEC.
long Execute(const std::string& path) {
  std::string name = path;
  const std::array<char*, 2> arguments = {name.data(), nullptr};
  execve(path.c_str(), arguments.data(), &arguments.back());
  return errno == ENOEXEC ? 0 : -1;
}

long KeepMode(const std::string& path) { return chmod(path.c_str(), 0755); }

// An address with no listener was allowed too.
long ReachByTcp(Address peer) {
  const Fd client(socket(AF_INET, SOCK_STREAM, 0));
  return Connect(client.get(), peer) == 0 || errno == ECONNREFUSED ? 0 : -1;
}

long ReachByStream(const std::string& path) {
  const Fd client(socket(AF_UNIX, SOCK_STREAM, 0));
  return ConnectPath(client.get(), path);
}

// Returns the id of a new thread that never ends.
long AddThread() {
  std::promise<long> id;
  std::future<long> known = id.get_future();
  std::thread([id = std::move(id)]() mutable {
    id.set_value(gettid());
    while (true) pause();
  }).detach();
  return known.get();
}

// The daemon opens its proxy for the first launch that needs it, and keeps it open.
uint16_t OpenProxy(Daemon& daemon) {
  daemon.Apply(ConnectOnlyTo("*"));
  daemon.Create("named", {{"grants", List({"net:connect=example.test"})}});
  const Json launch = daemon.Post("/v1/sandboxes/named/launch", {}).Ok();
  daemon.DestroyAll();
  return static_cast<uint16_t>(launch.Number("proxy_port"));
}

// `result` is that of the call that a task of the sandbox has just made. Returns "ok" or the
// reason.
std::string ExpectAgreement(Daemon& daemon, std::string_view sandbox, std::string_view cls,
                            const std::string& object, long result, const std::string& history = "",
                            bool may_lack_permission = false) {
  const Json check =
      daemon.Post(RouteOf(sandbox) + "/check", {{"class", cls}, {"object", Escape(object)}}).Ok();
  const std::vector<Json> records = result < 0 ? daemon.TakeRecords("denied") : std::vector<Json>();
  // The kernel's own permissions come before the hooks.
  if (may_lack_permission && result == -EACCES && records.empty()) return "isolation";
  // A record has words of its own for a daemon's socket and for a tun device.
  const bool has_scope = records.empty() || (records.front()["class"] != "isolation" &&
                                             records.front()["class"] != "net:raw");
  const auto describe = [&](const Json& denial) {
    return " " + denial.Text("reason") +
           (has_scope ? fmt::format(" {} {}", denial.Text("class"), denial.Text("object")) : "");
  };
  std::string kernel = result >= 0 ? "ok" : strerrorname_np(static_cast<int>(-result));
  for (const Json& record : records) kernel += describe(record);
  const bool allowed = check["allowed"].as_bool();
  EXPECT_EQ(kernel, allowed ? "ok" : check.Text("errno") + describe(check))
      << object << ": " << check << "\nafter:\n"
      << history;
  return allowed ? "ok" : check.Text("reason");
}

struct Variant {
  const char* name;
  uint32_t seeds;
  bool of_user = false;
  bool nested = false;  // Each task reaches the files through bind mounts of its own.
};

long BindMount(const std::string& from, const std::string& onto) {
  return mount(from.c_str(), onto.c_str(), nullptr, MS_BIND, nullptr);
}

class World {
 public:
  World(Daemon& daemon, uint32_t seed, const Variant& variant)
      : daemon_(daemon), random_(seed), variant_(variant) {
    Grow(root_, 0);
    const uid_t uid = variant.of_user ? Account(daemon, "alice").uid() : 0;
    if (uid != 0) {
      OutputOf({"chown", "-Rh", "alice:", root_, elsewhere_});
      sandboxes_ = {"one@alice", "two@alice", "one@alice/child"};
    }
    for (const std::string& name : kAbstractNames) Serve(name);
    Publish(true);
    for (size_t i = 0; i < kSandboxes; ++i) {
      if (i == kChild) {
        puppets_.front()->TryCreate("child", {{"nested", variant.nested}}).Ok();
      } else {
        const CallingAs owner(uid);
        Fields options = {{"nested", variant.nested}};
        if (uid == 0) options["group"] = i == 0 ? "canary" : "default";
        CreateBare(daemon_, i == 0 ? "one" : "two", options);
      }
      tasks_.push_back(puppets_[i].emplace(daemon_, sandboxes_[i]).pid());
    }
    for (const char* name : {"/proc", "/task", "/daemon"}) file::MakeDirectory(elsewhere_ + name);
    Mount("proc", elsewhere_ + "/proc", "proc");
    Mount(fmt::format("/proc/{}", puppets_[kChild]->pid()), elsewhere_ + "/task", nullptr, MS_BIND);
    Mount(daemon_.directory(), elsewhere_ + "/daemon", nullptr, MS_BIND);
    for (std::optional<Agent>& puppet : puppets_) {
      if (variant.nested) puppet->Must(unshare, CLONE_NEWUSER | CLONE_NEWNS);
    }
    tasks_.push_back(puppets_[kChild]->Must(AddThread));
    for (int i = 0; i < 20; ++i) Mint();
    for (int i = 0; i < 6; ++i) {
      OpenFile& file = open_files_.emplace_back(OpenOutside(Pick(files_), O_RDONLY));
      for (size_t n = 0; n < puppets_.size(); ++n)
        file.theirs[n] = puppets_[n]->Pass(file.ours.get());
    }
  }

  ~World() {
    for (const char* name : {"/proc", "/task", "/daemon"})
      umount2((elsewhere_ + name).c_str(), MNT_DETACH);
  }

  // Changes paths under the sandboxes, with no commit. A mount lasts until the next call.
  void Disturb() {
    if (!mounted_.empty())
      Checked(umount2(std::exchange(mounted_, "").c_str(), MNT_DETACH), "unmount");
    Survey();
    const std::string from = OneIn(2) ? Pick(files_) : Pick(directories_);
    const std::string into = Pick(directories_);
    if (OneIn(3) && into != root_ && !variant_.nested) {
      Mount(Pick(directories_), mounted_ = into, nullptr, MS_BIND);
    } else if (from != root_) {
      // It fails if the name is taken, or is beneath what moves.
      renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, (into + "/" + Pick(kEntryNames)).c_str(),
                RENAME_NOREPLACE);
    }
    if (OneIn(4)) WriteFile("/proc/sys/vm/drop_caches", "2");
    Survey();
  }

  void Commit() {
    const size_t choice = Below(20);
    if (choice < 5) return Mint();
    if (choice < 9) return Delegate();
    if (choice < 12) return Revoke();
    if (choice < 14) return Publish(true);
    if (choice < 16) Publish(false);
    const char* action = choice < 17 ? "rebind" : choice < 18 ? "suspend" : "resume";
    Send(fmt::format("/v1/actions/{}", action), {{"names", List({Pick(sandboxes_)})}});
  }

  // Random commits seldom leave a suspended sandbox with much to use.
  void SuspendAll() {
    Send("/v1/actions/suspend", {{"names", List({sandboxes_[0], sandboxes_[1]})}}).Ok();
  }

  // Returns the outcome on which the two agree, or fails.
  std::string Compare() {
    const size_t index = Below(kSandboxes);
    std::string cls = Pick(kClasses);
    // A socket is judged where it was bound, whatever other mount shows it.
    if (cls == "unix:connect" && !mounted_.empty()) cls = "fs:read";
    const std::mt19937 choices = random_;
    const auto [object, result] = Attempt(index, cls);
    std::string outcome =
        ExpectAgreement(daemon_, sandboxes_[index], cls, object, result, history_,
                        (variant_.of_user || variant_.nested) && !object.starts_with(root_));
    // By the last of these the task remembers the verdict, if it ever does.
    for (int again = 0; again < 2; ++again) {
      random_ = choices;
      EXPECT_EQ(std::min(Attempt(index, cls).second, 0L), std::min(result, 0L)) << object;
    }
    if (result < 0) daemon_.TakeRecords();
    return outcome;
  }

 private:
  static constexpr size_t kSandboxes = 3;
  static constexpr size_t kChild = 2;

  struct OpenFile {
    Fd ours;
    std::array<int, kSandboxes> theirs{};
  };

  // The standard's distributions differ between libraries, and a seed must not.
  size_t Below(size_t bound) { return random_() % bound; }
  bool OneIn(size_t odds) { return Below(odds) == 0; }
  template <typename Items>
  Items::value_type Pick(const Items& items) {
    return items[Below(items.size())];
  }

  void Serve(const std::string& name) {
    const auto [address, size] = UnixAddress(name);
    const Fd& server = servers_.emplace_back(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    Checked(bind(server.get(), reinterpret_cast<const sockaddr*>(&address), size), "bind");
    sockets_.push_back(name);
  }

  void Grow(const std::string& directory, int depth) {
    directories_.push_back(directory);
    Serve(directory + "/socket");
    for (const std::string& name : kEntryNames) {
      if (depth > 0 && OneIn(2)) continue;
      const std::string path = fmt::format("{}/{}", directory, name);
      if (depth < 3 && !files_.empty() && OneIn(2)) {
        Checked(file::MakeDirectory(path), "make a directory");
        Grow(path, depth + 1);
        continue;
      }
      if (!files_.empty() && OneIn(4)) {
        const std::string target = Pick(files_);
        Checked(OneIn(2) ? file::Symlink(target, path) : file::Link(target, path), "link");
      } else {
        WriteFile(path, kData);
        Checked(chmod(path.c_str(), OneIn(6) ? S_ISUID | 0755 : 0755), "change a mode");
      }
      files_.push_back(path);
    }
  }

  // A symlink whose target has moved is left out.
  void Survey() {
    directories_ = {root_};
    files_.clear();
    sockets_ = kAbstractNames;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(root_)) {
      std::error_code error;
      if (entry.is_regular_file(error)) files_.push_back(entry.path());
      if (entry.is_symlink()) continue;
      if (entry.is_directory()) directories_.push_back(entry.path());
      if (entry.is_socket()) sockets_.push_back(entry.path());
    }
    for (Strings* paths : {&directories_, &files_, &sockets_}) std::ranges::sort(*paths);
  }

  std::string Scope(std::string_view cls, bool excludes) {
    if (cls == "net:connect") return kNetworks[Below(kNetworks.size() - 1) + (excludes ? 1 : 0)];
    if (excludes && OneIn(2)) return Escape("**/" + Pick(kEntryNames));
    if (cls == "unix:connect" && OneIn(4)) return OneIn(2) ? "@*" : Pick(kAbstractNames);
    if (!excludes && OneIn(2)) return Widest(cls);
    return Escape(OneIn(3) ? Pick(files_) : Pick(directories_));
  }

  std::string Widest(std::string_view cls) const {
    return cls == "net:connect" ? kNetworks.front() : root_;
  }

  Strings Scopes(std::string_view cls, bool excludes) {
    Strings scopes(Below(3) + (excludes ? 0 : 1));
    for (std::string& scope : scopes) scope = Scope(cls, excludes);
    return scopes;
  }

  // A class requires only a later one, so there are no cycles.
  std::string Rules(std::string_view prefix, size_t index) {
    const std::string& cls = kClasses[index];
    std::string rules = fmt::format("[{}classes.'{}']\n", prefix, cls);
    rules += fmt::format("allow = {}\n", TomlList(Scopes(cls, false)));
    if (OneIn(2)) rules += fmt::format("deny = {}\n", TomlList(Scopes(cls, true)));
    if (index + 1 < kClasses.size() && OneIn(3)) {
      rules += fmt::format("requires = ['{}']\n",
                           kClasses[index + 1 + Below(kClasses.size() - index - 1)]);
    }
    return rules;
  }

  // A random request may be refused, but not for its form, nor by a fault.
  Json Send(const std::string& target, const Fields& body) {
    const Json reply = daemon_.Post(target, body);
    Fields shown = body;
    shown.erase("token");
    history_ += fmt::format("{} {} -> {} {}\n", target, Json(shown).Dump(), reply.Code(),
                            reply.Has("id") ? reply.Text("id") : "");
    if (reply.Has("code") && (reply.Number("status") >= 500 || reply.Code() == "bad_request" ||
                              reply.Code() == "bad_policy")) {
      reply.Ok();
    }
    return reply;
  }

  void Publish(bool apply) {
    std::string text;
    for (size_t index = 0; index < kClasses.size(); ++index) {
      text += Rules("", index);
      if (OneIn(4)) text += Rules("groups.canary.", index);
    }
    Send("/v1/epochs", {{"text", text}, {"apply", apply}, {"force", true}}).Ok();
  }

  void Acquire(const std::string& target, std::string_view cls, Fields request) {
    if (OneIn(2)) request["except"] = List(Scopes(cls, true));
    const size_t life = Below(6);
    if (life < 2) request["ttl"] = life == 0 ? "1ms" : "1h";
    const Json reply = Send(target, request);
    if (reply.Code() == "ok") held_.emplace_back(reply);
    if (life == 0) AwaitBootTime(BootNow() + 1'000'000);
  }

  void Mint() {
    const std::string cls = Pick(kClasses);
    Acquire("/v1/capabilities", cls,
            {{"sandbox", Pick(sandboxes_)}, {"class", cls}, {"scopes", List(Scopes(cls, false))}});
  }

  void Delegate() {
    if (held_.empty()) return;
    const Held parent = Pick(held_);
    Fields request = {{"token", parent.token}, {"to", Pick(sandboxes_)}, {"remint", true}};
    if (OneIn(2)) request["scopes"] = List({Scope(parent.cls, false)});
    Acquire("/v1/tokens/delegate", parent.cls, request);
  }

  void Revoke() {
    if (held_.empty()) return;
    const Held victim = Pick(held_);
    history_ += fmt::format("revoke {}\n", victim.id);
    daemon_.Revoke(victim);
  }

  // A file for which the rules on paths are not the whole story.
  std::string PickSpecialFile() {
    const std::string proc = OneIn(2) ? "/proc" : elsewhere_ + "/proc";
    const size_t choice = Below(8);
    if (choice < 5) {
      const std::string task = OneIn(6) && !variant_.nested
                                   ? elsewhere_ + "/task"
                                   : fmt::format("{}/{}", proc, Pick(tasks_));
      return task + Pick(std::array{"/comm", "/comm", "/autogroup", "/net/dev"});
    }
    if (choice < 6) return proc + Pick(std::array{"/version", "/sys/kernel/domainname"});
    if (choice < 7) return PickDaemonFolder() + "/log/audit.jsonl";
    return Pick(Strings{"/dev/null", "/dev/kmsg", "/sys/kernel/uevent_seqnum",
                        daemon_.pin_dir() + "/tasks"});
  }

  // In a sandbox's own namespace, a record has the shortest of a file's names.
  std::string PickDaemonFolder() {
    return OneIn(2) || variant_.nested ? daemon_.directory() : elsewhere_ + "/daemon";
  }

  std::pair<std::string, long> AttemptSpecial(Puppet& puppet, std::string_view cls) {
    if (cls == "net:connect") {
      const Address peer(OneIn(4) ? "127.0.1.1" : "127.0.0.1", proxy_port_);
      return {peer.Text(), puppet.Call(ReachByTcp, peer)};
    }
    if (cls == "unix:connect") {
      const std::string path =
          PickDaemonFolder() + (OneIn(2) ? "/run/admin.sock" : "/run/agent.sock");
      return {path, puppet.Call(ReachByStream, path)};
    }
    const std::string path = PickSpecialFile();
    return {path, puppet.Call(file::Touch, path, cls == "fs:read" ? O_RDONLY : O_WRONLY)};
  }

  std::pair<std::string, long> Attempt(size_t index, std::string_view cls) {
    Puppet& puppet = *puppets_[index];
    if (cls != "fs:exec" && OneIn(4)) return AttemptSpecial(puppet, cls);
    if (cls == "fs:read" && mounted_.empty() && OneIn(2)) {
      const OpenFile& file = open_files_[Below(open_files_.size())];
      return {std::filesystem::read_symlink(fmt::format("/proc/self/fd/{}", file.ours.get())),
              puppet.Call(file::ReadByte, file.theirs[index])};
    }
    if (cls == "net:connect") {
      const std::string ip = Pick(std::array{"127.0.1.1", "127.0.1.2", "127.0.2.1", "127.1.0.1"});
      const Address peer(ip, Pick(std::array<uint16_t, 3>{80, 443, 444}));
      return {peer.Text(), puppet.Call(Probe, peer)};
    }
    const bool directory = cls != "fs:exec" && OneIn(4);
    const std::string path = Pick(cls == "unix:connect" ? sockets_
                                  : directory           ? directories_
                                                        : files_);
    const Strings mounts = variant_.nested ? BindAtRandom(puppet, path) : Strings();
    const long result = Use(puppet, cls, mounts.empty() ? path : mounts.back(), directory);
    for (size_t i = mounts.size(); i-- > 1;)
      puppet.Must([](const std::string& at) { return umount2(at.c_str(), MNT_DETACH); },
                  mounts[i - 1]);
    return {path, result};
  }

  static long Use(Puppet& puppet, std::string_view cls, const std::string& path, bool directory) {
    if (cls == "unix:connect") return puppet.Call(Reach, path);
    if (cls == "fs:exec") return puppet.Call(Execute, path);
    if (cls == "fs:read") return puppet.Call(file::Touch, path, O_RDONLY);
    return directory ? puppet.Call(KeepMode, path) : puppet.Call(file::Touch, path, O_WRONLY);
  }

  // Mounts a folder above the file over any other, and perhaps a part of that mount over a third.
  // Returns the mount points, and then the name that the file has got.
  Strings BindAtRandom(Puppet& puppet, const std::string& original) {
    if (original.starts_with('@') || OneIn(5)) return {};
    Strings mounts;
    std::string path = std::filesystem::canonical(original);
    for (std::string top = root_; mounts.empty() || (mounts.size() == 1 && OneIn(2));) {
      std::string from = path == top ? top : path.substr(0, path.rfind('/'));
      while (from != top && OneIn(2)) from.resize(from.rfind('/'));
      const std::string onto = Pick(directories_);
      if (!mounts.empty() && (IsWithin(onto, top) || IsWithin(top, onto))) break;
      puppet.Must(BindMount, from, onto);
      path.replace(0, from.size(), top = onto);
      mounts.push_back(onto);
    }
    mounts.push_back(path);
    return mounts;
  }

  Daemon& daemon_;
  std::mt19937 random_;
  Variant variant_;
  std::array<std::string, kSandboxes> sandboxes_ = {"one", "two", "one/child"};
  std::string root_ = MakeTemporaryDirectory();
  std::string elsewhere_ = MakeTemporaryDirectory();  // Other names for what is special.
  std::vector<pid_t> tasks_ = {getpid()};
  uint16_t proxy_port_ = OpenProxy(daemon_);
  Strings directories_;
  Strings files_;
  Strings sockets_;
  std::string mounted_;
  std::vector<OpenFile> open_files_;
  std::vector<Fd> servers_;
  std::vector<Held> held_;
  std::array<std::optional<Agent>, kSandboxes> puppets_;
  std::string history_;
};

uint32_t Setting(const char* name, uint32_t otherwise) {
  const char* text = getenv(name);
  return text != nullptr ? std::stoul(text) : otherwise;
}

class Differential : public GuestTest {};

class Random : public GuestTest, public ::testing::WithParamInterface<Variant> {};

INSTANTIATE_TEST_SUITE_P(Differential, Random,
                         ::testing::Values(Variant{"Root", 4}, Variant{"User", 1, true},
                                           Variant{"Nested", 2, false, true}),
                         [](const auto& one) { return one.param.name; });

TEST_P(Random, TheHooksAgreeWithCheck) {
  const uint32_t first = Setting("CAPFENCE_TEST_SEED", 1);
  std::set<std::string> outcomes;
  for (uint32_t seed = first; seed < first + Setting("CAPFENCE_TEST_SEEDS", GetParam().seeds);
       ++seed) {
    SCOPED_TRACE(fmt::format("CAPFENCE_TEST_SEED={}", seed));
    World world(capfenced, seed, GetParam());
    for (int commit = 0; commit < 36; ++commit) {
      for (int probe = 0; probe < 8 && !HasFailure(); ++probe) outcomes.insert(world.Compare());
      if (HasFailure()) return;
      commit % 3 == 2 ? world.Disturb() : world.Commit();
    }
    world.SuspendAll();
    for (int probe = 0; probe < 16; ++probe) outcomes.insert(world.Compare());
    capfenced.DestroyAll();
  }
  if (getenv("CAPFENCE_TEST_SEED") != nullptr) return;
  EXPECT_THAT(outcomes,
              ::testing::IsSupersetOf({"ok", "no_capability", "out_of_policy", "isolation"}));
  if (GetParam().seeds < 4) return;
  EXPECT_THAT(outcomes, ::testing::UnorderedElementsAre("ok", "no_capability", "revoked", "expired",
                                                        "suspended", "stale_epoch", "out_of_policy",
                                                        "prerequisite_missing", "isolation"));
}

TEST_F(Differential, BothAskAboutASecondClass) {
  ASSERT_TRUE(Fd(open("/dev/net/tun", O_RDWR | O_CLOEXEC)));  // Loads the driver.
  Puppet agent = Start("agent", {{"read_write", List({"/dev/net/tun"})}});
  const Address any("::", FreshPort());
  capfenced.Mint("agent", "net:bind", {any.Text()});
  for (const std::string outcome : {"no_capability", "ok"}) {
    EXPECT_EQ(ExpectAgreement(capfenced, "agent", "net:bind", any.Text(),
                              agent.Call(OpenBound, SOCK_DGRAM, any)),
              outcome);
    EXPECT_EQ(ExpectAgreement(capfenced, "agent", "fs:write", "/dev/net/tun",
                              agent.Call(file::Touch, std::string("/dev/net/tun"), O_WRONLY)),
              outcome);
    capfenced.Mint("agent", "net:bind", {"0.0.0.0"});
    capfenced.Mint("agent", "net:raw");
  }
}

TEST_F(Differential, BothKeepAGuestsSocketsForItsSandbox) {
  const std::string folder = MakeTemporaryDirectory();
  Puppet vmm = Start("vmm");
  Puppet other = Start("other", {{"grants", List({"unix:connect=" + folder})}});
  capfenced.Post("/v1/sandboxes/vmm/vsock", {{"path", folder + "/v.sock"}, {"uid", 0}, {"gid", 0}})
      .Ok();
  const std::string path = std::filesystem::directory_iterator(folder)->path();
  EXPECT_EQ(ExpectAgreement(capfenced, "vmm", "unix:connect", path, vmm.Call(ReachByStream, path)),
            "ok");
  EXPECT_EQ(
      ExpectAgreement(capfenced, "other", "unix:connect", path, other.Call(ReachByStream, path)),
      "isolation");
}

}  // namespace
}  // namespace capfence::test
