#include "tests/guest/faults/rig.h"

#include <bpf/bpf.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/wait.h>

#include <boost/json/serialize.hpp>
#include <filesystem>
#include <fstream>
#include <map>
#include <set>

#include "base/files.h"

namespace capfence::test {
namespace {

constexpr const char* kRoomyDisk = "size=512m";
constexpr uint16_t kPort = 9;

Trigger::Step StepNamed(std::string_view name) {
  Trigger::Step step{};
  name.copy(step.data(), step.size() - 1);
  return step;
}

int ErrnoOfProbe(const Address& peer) { return Probe(peer) == 0 ? 0 : errno; }

long Watch(Witness::Counts* counts, Address granted, Address revoked, Address other) {
  const auto look = [&] {
    counts->wrong += ErrnoOfProbe(granted) != 0;
    counts->wrong += ErrnoOfProbe(revoked) != EACCES;
    counts->wrong += ErrnoOfProbe(other) != EPERM;
    counts->denials += 2;
  };
  constexpr uint64_t kRoundsPerFork = 8;
  constexpr useconds_t kPaceUs = 50'000;  // Leaves the processor to the daemon.
  for (; !counts->stop; ++counts->rounds) {
    look();
    if (!counts->flood) usleep(kPaceUs);
    if (counts->rounds % kRoundsPerFork != 0) continue;
    const pid_t child = fork();
    if (child == 0) {
      look();
      _exit(0);
    }
    int status = -1;
    counts->wrong += child < 0 || waitpid(child, &status, 0) != child || status != 0;
  }
  return 0;
}

bool IsCommit(const Json& record) {
  static const std::set<std::string> kCommits = {"publish", "apply",    "rebind",     "create",
                                                 "destroy", "suspend",  "resume",     "mint",
                                                 "revoke",  "delegate", "rotate_key", "retire_key"};
  return kCommits.contains(record.Text("event"));
}

Held SetStage(Daemon& api) {
  api.Post("/v1/actions/destroy", {{"group", "subject"}});
  api.Apply(kOpenNetwork);
  for (const char* name : {"a", "b", "c"}) api.Post("/v1/sandboxes", Bare(name, "subject")).Ok();
  Held root = api.Mint("a", "net:connect", {Scene::kX});
  api.Delegate(api.Delegate(root, "b"), "c");
  return root;
}

std::string ViewBy(const std::function<std::string(bool of_c, const Address&)>& verdict) {
  const std::map<std::string, std::string> signs = {{"", "+"}, {"EACCES", "A"}, {"EPERM", "P"}};
  std::string view;
  for (const bool of_c : {false, true}) {
    if (of_c) view += ' ';
    for (const char* ip : {Scene::kX, Scene::kY, Scene::kZ}) {
      const std::string error = verdict(of_c, Address(ip, kPort));
      view += signs.contains(error) ? signs.at(error) : error;
    }
  }
  return view;
}

}  // namespace

bool IsLongRun() {
  const char* value = getenv("CAPFENCE_LONG");
  return value != nullptr && std::string_view(value) == "1";
}

uint32_t Seed() {
  const char* value = getenv("CAPFENCE_SEED");
  return value == nullptr ? 0 : static_cast<uint32_t>(std::stoul(value));
}

Rig::Rig()
    : api_({"--max-sandboxes=16", "--max-scopes=512", "--max-policy-rules=64", "--max-tasks=1024",
            "--ring-bytes=65536"},
           Daemon::Initially::kStopped),
      trigger_file_(Checked(memfd_create("trigger", MFD_CLOEXEC), "create a memfd")) {
  Checked(ftruncate(trigger_file_.get(), sizeof(Trigger)), "size the trigger");
  trigger_memory_ = Checked(MapMemory(trigger_file_.get(), sizeof(Trigger), 0, true));
  trigger_ = new (trigger_memory_.get()) Trigger();
  for (const std::string& folder : {StateDir(), LogDir()}) {
    Checked(mkdir(folder.c_str(), 0700), "make " + folder);
    Checked(mount("tmpfs", folder.c_str(), "tmpfs", 0, kRoomyDisk), "mount " + folder);
    Checked(chmod(folder.c_str(), 0700), "close " + folder);
  }
  Start();
}

// A case that failed may have left the daemon in any state, so this asks nothing of it.
Rig::~Rig() {
  process_.reset();
  std::error_code ignored;
  std::filesystem::remove_all(api_.pin_dir(), ignored);
  for (const std::string& folder : {StateDir(), LogDir()}) umount2(folder.c_str(), MNT_DETACH);
}

void Rig::Spawn() {
  Strings command = api_.Command();
  command.front() = ProgramPath("capfenced_mortal");
  process_.emplace(Concat({"prlimit", fmt::format("--nofile={}", kDescriptors)}, command),
                   Launch{.fds = {trigger_file_.get()}});
}

void Rig::Start() {
  Spawn();
  Await("the daemon's socket", [&] {
    if (!IsRunning()) throw std::runtime_error("the daemon ended: " + process_->Errors());
    const Fd connection(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
    return ConnectPath(connection.get(), api_.SocketPath()) == 0;
  });
  api_.Get("/v1/status").Ok();
}

void Rig::Stop(int signal) {
  Signal(signal);
  const Finished finished = process_->Wait();
  process_.reset();
  EXPECT_EQ(finished.status, signal == SIGKILL ? -SIGKILL : 0) << finished.err;
}

void Rig::Arm(const Moment& moment) {
  trigger_->after = StepNamed(moment.after);
  trigger_->step = StepNamed(moment.step);
  trigger_->at_latest = StepNamed(moment.at_latest);
  trigger_->holds = false;
  trigger_->remaining = moment.nth;
}

Fd Rig::HoldAt(const std::string& step, const Order& order) {
  return HoldAt(step, order, ConnectToPath(api_.SocketPath()), "");
}

Fd Rig::HoldAt(const std::string& step, const Order& order, Fd connection,
               std::string_view headers) {
  Arm({step, step});
  trigger_->holds = true;
  trigger_->held = false;
  Checked(WriteAll(
      connection.get(), "the daemon",
      RequestText(order.method, order.target, boost::json::serialize(order.body), headers)));
  Await("the daemon to be held", [&] { return trigger_->held.load(); });
  return connection;
}

void Rig::PretendAnotherBuild() const {
  reinterpret_cast<cf_host*>(MapPinned("cf_host").get())->fingerprint = 0;
}

std::string Rig::AwaitDeath() {
  const Finished finished = process_->Wait();
  process_.reset();
  EXPECT_EQ(finished.status, -SIGKILL) << finished.err;
  trigger_->remaining = 0;
  return std::exchange(trigger_->died_at, {}).data();
}

Json Rig::Send(const Order& order, std::string_view idempotency_key) const {
  const std::string body = order.method == "POST" ? boost::json::serialize(order.body) : "";
  return api_
      .Exchange(fmt::format("{} {} HTTP/1.1\r\nHost: localhost\r\nIdempotency-Key: "
                            "{}\r\nContent-Length: {}\r\n\r\n{}",
                            order.method, order.target, idempotency_key, body.size(), body))
      .body;
}

Mapping Rig::MapPinned(const std::string& name) const {
  const Fd map(Checked(bpf_obj_get((api_.pin_dir() + "/" + name).c_str()), "open " + name));
  return Checked(MapMemory(map.get(), sizeof(uint64_t), 0, true));
}

uint64_t Rig::KernelFence() const {
  return reinterpret_cast<const cf_fence*>(MapPinned("cf_fence").get())->value;
}

std::vector<Json> Rig::ReadLog() {
  std::ifstream file(LogDir() + "/audit.jsonl");
  file.seekg(static_cast<std::streamoff>(log_offset_));
  std::vector<Json> records;
  for (std::string line; std::getline(file, line) && !file.eof();) {
    log_offset_ += line.size() + 1;
    records.push_back(Json::Parse(line));
    EXPECT_EQ(records.back().Number("seq"), last_seq_ + 1) << line;
    last_seq_ = records.back().Number("seq");
  }
  return records;
}

// The kernel refuses if the daemon has written more in the meantime.
void Rig::FillDisk(const std::string& folder) {
  Await("the disk to be full", [&] {
    struct statvfs disk{};
    Checked(statvfs(folder.c_str(), &disk), "measure " + folder);
    const std::string size = fmt::format("nr_blocks={}", disk.f_blocks - disk.f_bfree);
    return mount(nullptr, folder.c_str(), nullptr, MS_REMOUNT, size.c_str()) == 0;
  });
}

void Rig::FreeDisk(const std::string& folder) {
  Checked(mount(nullptr, folder.c_str(), nullptr, MS_REMOUNT, kRoomyDisk), "grow " + folder);
}

Witness::Witness(Rig& rig) : rig_(rig), first_fence_(rig.api().Fence() + 1) {
  Daemon& api = rig.api();
  rig.ReadLog();
  api.Apply(kOpenNetwork);
  api.Post("/v1/sandboxes", Bare("witness", "default", {"net:connect=127.0.0.2"})).Ok();
  api.Revoke(api.Mint("witness", "net:connect", {"127.0.0.3"}));
  puppet_.emplace(api, "witness");
  puppet_->Begin(Watch, counts_.get(), Address("127.0.0.2", kPort), Address("127.0.0.3", kPort),
                 Address("127.0.0.4", kPort));
  AwaitRounds(1);
}

void Witness::AwaitRounds(uint64_t count) const {
  const uint64_t target = counts_->rounds + count;
  Await("the witness", [&] { return counts_->rounds >= target; });
}

uint64_t Witness::Finish() {
  counts_->stop = true;
  EXPECT_EQ(puppet_->Finish(), 0);
  EXPECT_EQ(counts_->wrong, 0) << "wrong verdicts in " << counts_->rounds << " rounds";
  const Json sandbox = rig_.api().Show("witness");
  EXPECT_EQ(sandbox.Number("denials"), counts_->denials);
  rig_.api().Get("/v1/audit?after=999999999999").Ok();  // It first catches up with the ring.

  uint64_t accounted = 0;
  uint64_t unrecorded = 0;
  uint64_t next_fence = first_fence_;
  for (const Json& record : rig_.ReadLog()) {
    if (IsCommit(record)) {
      EXPECT_EQ(record.Number("fence"), next_fence) << record;
      next_fence = record.Number("fence") + 1;
    } else if (record["event"] == "commit_gap") {
      EXPECT_EQ(record.Number("first_fence"), next_fence) << record;
      next_fence += record.Number("count");
      unrecorded += record.Number("count");
    } else if (record.Has("sandbox_id") && record["sandbox_id"] == sandbox["id"]) {
      if (record["event"] == "denied")
        accounted += record.Has("count") ? record.Number("count") : 1;
      if (record["event"] == "gap") accounted += record.Number("count");
    }
  }
  EXPECT_EQ(next_fence, rig_.KernelFence() + 1);
  EXPECT_EQ(accounted, counts_->denials);
  return unrecorded;
}

Scene::Scene(Daemon& daemon)
    : api(daemon),
      root(SetStage(daemon)),
      spare(daemon.Mint("a", "net:connect", {kY, kZ})),
      a(daemon, "a"),
      b(daemon, "b"),
      c(daemon, "c") {}

std::string Scene::KernelView() {
  return ViewBy([&](bool of_c, const Address& peer) {
    const long result = (of_c ? c : b).Call(Probe, peer);
    return result == 0 ? "" : strerrorname_np(static_cast<int>(-result));
  });
}

std::string Scene::ApiView() const {
  return ViewBy([&](bool of_c, const Address& peer) {
    const Json verdict = api.Post(fmt::format("/v1/sandboxes/{}/check", of_c ? "c" : "b"),
                                  {{"class", "net:connect"}, {"object", peer.Text()}});
    return verdict["allowed"].as_bool() ? "" : verdict.Text("errno");
  });
}

Fields Bare(std::string_view name, std::string_view group, const Strings& grants) {
  return {{"name", name}, {"group", group}, {"base", false}, {"grants", List(grants)}};
}

Order Creation(std::string_view name, const Strings& grants) {
  return {"POST", "/v1/sandboxes", Bare(name, "subject", grants)};
}

Order Minting(std::string_view sandbox, const Strings& scopes) {
  return {"POST",
          "/v1/capabilities",
          {{"sandbox", sandbox}, {"class", "net:connect"}, {"scopes", List(scopes)}}};
}

Order Revocation(const std::string& id) { return {"DELETE", "/v1/capabilities/" + id}; }

Order OnSubjects(std::string_view action) {
  Order order{"POST", fmt::format("/v1/actions/{}", action)};
  order.body["group"] = "subject";
  return order;
}

Order Publication(bool narrow, bool apply) {
  const std::string narrowing = R"(
[groups.subject.classes."net:connect"]
allow = ["127.0.2.0/23"]
)";
  const std::string text = PolicyWith(kOpenNetwork + (narrow ? narrowing : ""));
  return {"POST", "/v1/epochs", {{"text", text}, {apply ? "apply" : "force", true}}};
}

Order Retirement(uint64_t key) { return {"DELETE", fmt::format("/v1/keys/{}", key)}; }

std::string FreshIdempotencyKey() {
  static uint64_t count = 0;
  return fmt::format("request-{}", ++count);
}

void Faults::SetUp() {
  if (!shared_) shared_ = std::make_unique<Rig>();
  witness.emplace(rig());
}

void Faults::TearDown() {
  // Unless all of this goes well, the next case gets a new rig.
  std::unique_ptr<Rig> used = std::move(shared_);
  ASSERT_TRUE(used && used->IsRunning());
  if (witness) {
    EXPECT_EQ(witness->Finish(), 0) << "commits have no record";
  }
  witness.reset();
  used->api().DestroyAll();
  // A task that two generations of hooks both counted would stay in this sum.
  Await("the last task to go", [&] { return used->api().Get("/v1/status").Number("tasks") == 0; });
  if (!HasFailure()) shared_ = std::move(used);
}

}  // namespace capfence::test
