// Formats that change under live sandboxes. tests/upgrade/live does it with a real earlier release.
#include <bpf/bpf.h>
#include <bpf/btf.h>

#include <filesystem>

#include "base/files.h"
#include "kernel/pins.h"
#include "store/database.h"
#include "tests/guest/faults/rig.h"

namespace capfence::test {
namespace {

namespace fs = std::filesystem;

// Pins an array in place of another, with the words of each value under these names. `order` says
// which word of the old value each one is.
void Repin(const std::string& path, const Strings& names, const std::vector<size_t>& order) {
  const std::unique_ptr<btf, decltype(&btf__free)> types(btf__new_empty(), btf__free);
  const int key = btf__add_int(types.get(), "index", 4, 0);
  const int word = btf__add_int(types.get(), "word", 8, 0);
  const auto bytes = static_cast<uint32_t>(8 * names.size());
  const int value = btf__add_struct(types.get(), "earlier", bytes);
  for (uint32_t i = 0; i < names.size(); ++i) {
    btf__add_field(types.get(), names[i].c_str(), word, 64 * i, 0);
  }
  Checked(btf__load_into_kernel(types.get()), "load BTF");
  const Fd old(Checked(bpf_obj_get(path.c_str()), "open " + path));
  const uint32_t entries = Checked(MaxEntries(old.get()));
  const bpf_map_create_opts options{.sz = sizeof(options),
                                    .btf_fd = static_cast<uint32_t>(btf__fd(types.get())),
                                    .btf_key_type_id = static_cast<uint32_t>(key),
                                    .btf_value_type_id = static_cast<uint32_t>(value),
                                    .map_flags = BPF_F_MMAPABLE};
  const Fd fresh(Checked(bpf_map_create(BPF_MAP_TYPE_ARRAY, "earlier", 4, bytes, entries, &options),
                         "create a map"));
  std::array<uint64_t, 64> from{};
  std::array<uint64_t, 64> to{};
  for (uint32_t index = 0; index < entries; ++index) {
    Checked(bpf_map_lookup_elem(old.get(), &index, from.data()), "read an entry");
    for (size_t i = 0; i < order.size(); ++i) to.at(i) = from.at(order[i]);
    Checked(bpf_map_update_elem(fresh.get(), &index, to.data(), BPF_ANY), "write an entry");
  }
  fs::remove(path);
  Checked(bpf_obj_pin(fresh.get(), path.c_str()), "pin " + path);
}

TEST_F(Faults, AStoreOfTheFirstReleaseIsMigratedThroughCrashesAndOnAFullDisk) {
  Scene scene(api());
  const std::string state = api().State();
  rig().Stop(SIGTERM);
  Checked(Checked(Database::Open(rig().StateDir() + "/state.db")).RunScript(R"(
    ALTER TABLE meta DROP COLUMN planned_fence;
    ALTER TABLE epochs DROP COLUMN wide_deny;
    ALTER TABLE epochs DROP COLUMN syscalls;
    ALTER TABLE sandboxes DROP COLUMN max_tasks;
    ALTER TABLE sandboxes DROP COLUMN max_memory_bytes;
    ALTER TABLE sandboxes DROP COLUMN max_millicpus;
    ALTER TABLE sandboxes DROP COLUMN owner;
    ALTER TABLE sandboxes DROP COLUMN nested;
    ALTER TABLE sandboxes DROP COLUMN home;
    ALTER TABLE sandboxes DROP COLUMN taps;
    DROP TABLE secrets;
    DROP TABLE requests;
    PRAGMA user_version = 1;
    VACUUM)"));
  rig().Arm({"migrating", "migrating"});
  rig().Spawn();
  EXPECT_EQ(rig().AwaitDeath(), "migrating");
  EXPECT_EQ(scene.KernelView(), Scene::kIntact);

  Checked(Checked(Database::Open(rig().StateDir() + "/state.db")).Run("PRAGMA user_version"));
  Rig::FillDisk(rig().StateDir());
  rig().Start();
  EXPECT_EQ(api().State(), state);
  Do(Revocation(scene.root.id));
  EXPECT_EQ(scene.KernelView(), Scene::kCutOff);
  Rig::FreeDisk(rig().StateDir());
}

TEST_F(Faults, EachMapIsKeptRebuiltOrCreatedAsTheManifestSays) {
  Scene scene(api());
  const std::string pins = api().pin_dir();
  rig().Stop(SIGTERM);
  Checked(Pins(pins).SetUnloading(true));  // Or the hooks would keep their pins.
  const auto expect_refusal = [&](const std::string& cause) {
    const Finished refused = Process(api().Command()).Wait();
    EXPECT_EQ(refused.status, 1);
    EXPECT_THAT(refused.err, HasSubstr(cause));
    EXPECT_EQ(scene.KernelView(), Scene::kIntact) << cause;
  };
  const Fd watches(Checked(bpf_obj_get((pins + "/cf_watches").c_str()), "open cf_watches"));
  Repin(pins + "/cf_watches", {"listed", "life"}, {1, 0});
  expect_refusal("cf_watches: its field listed is not where this version has it");
  fs::remove(pins + "/cf_watches");
  expect_refusal("cf_watches: it is missing");
  Checked(bpf_obj_pin(watches.get(), (pins + "/cf_watches").c_str()), "pin cf_watches");

  // Read as they stand, these would have each capability begin when it expires.
  Repin(pins + "/cf_capabilities", {"expires", "unused", "revoked_at", "id", "from"},
        {3, 0, 2, 0, 1});
  fs::remove(pins + "/cf_learned");
  rig().Arm({"attached", "attached"});
  rig().Spawn();
  EXPECT_EQ(rig().AwaitDeath(), "attached");
  EXPECT_EQ(scene.KernelView(), Scene::kIntact);
  rig().Start();
  Do(Minting("b", {Scene::kY}));  // Hooks that still read the old map would deny this.
  EXPECT_EQ(scene.KernelView(), "++P +PP");
  EXPECT_TRUE(fs::exists(pins + "/cf_learned"));
  Do(Revocation(scene.root.id));
  EXPECT_EQ(scene.KernelView(), "A+P APP");
}

TEST_F(Faults, AnOldHookThatIsHeldOpenIsNamedAndKeepsNoDaemonDown) {
  Scene scene(api());
  Fd link;
  for (const auto& entry : fs::recursive_directory_iterator(api().pin_dir())) {
    if (entry.path().filename() == "cf_socket_connect")
      link = Fd(bpf_obj_get(entry.path().c_str()));
  }
  bpf_link_info info{};
  uint32_t length = sizeof(info);
  Checked(bpf_obj_get_info_by_fd(link.get(), &info, &length), "read the link");
  rig().Stop(SIGTERM);
  rig().PretendAnotherBuild();
  rig().Start();
  EXPECT_THAT(rig().Errors(), HasSubstr(fmt::format("these programs: {}\n", info.prog_id)));
  Do(Revocation(scene.root.id));
  EXPECT_EQ(scene.KernelView(), Scene::kCutOff);
}

// To the hooks of a later start, which may lay a tag out otherwise, the cache could say anything.
TEST_F(Faults, ARestartKeepsTheHooksOfItsOwnBuildUnlessOneIsDetached) {
  const auto hooks = [] {
    return OutputOf({"sh", "-c", "bpftool -j link show pinned $1/links-*/cf_keep_ftrace; true", "-",
                     api().pin_dir()});
  };
  const std::string before = hooks();
  rig().Stop(SIGKILL);
  rig().Start();
  EXPECT_EQ(hooks(), before);

  rig().Stop(SIGKILL);
  OutputOf(
      {"sh", "-c", "bpftool link detach pinned $1/links-*/cf_keep_ftrace", "-", api().pin_dir()});
  rig().Start();
  EXPECT_NE(hooks(), before);
  EXPECT_THROW(WriteFile("/proc/sys/kernel/ftrace_enabled", "0"), std::runtime_error);
}

TEST_F(Faults, NewHooksTrustNothingThatEarlierOnesCached) {
  Scene scene(api());
  const Fd tags(Checked(bpf_obj_get((api().pin_dir() + "/cf_tags").c_str()), "open cf_tags"));
  const uint64_t id = api().Show("b").Number("id");
  const auto stamp = [&] {
    EXPECT_EQ(scene.KernelView(), Scene::kIntact);
    std::array<uint64_t, CF_TAG_BYTES / 8> tag{};
    for (const uint64_t task : KeysOf<uint64_t>(tags.get())) {
      if (bpf_map_lookup_elem(tags.get(), &task, &tag) == 0 && tag[0] == id) break;
    }
    EXPECT_EQ(tag[0], id);
    // The first release takes a cache for its own if this is the handle.
    EXPECT_NE(tag[CF_TAG_CACHE_START / 8], tag[offsetof(cf_tag_header, handle) / 8]);
    return tag[CF_TAG_CACHE_START / 8];
  };
  const uint64_t before = stamp();
  EXPECT_EQ(stamp(), before);
  rig().Stop(SIGTERM);
  rig().PretendAnotherBuild();
  rig().Start();
  EXPECT_NE(stamp(), before);
}

TEST(FirstRelease, ADaemonGoesOnWithItsFilesAfterAReboot) {
  const fs::path fixtures = CAPFENCE_TESTS_DIR "/upgrade/0.1.0";
  const auto said = [&](const char* name) {
    return Json::Parse(Checked(ReadFile(fixtures / name)));
  };
  Daemon daemon({"--max-sandboxes=4", "--max-scopes=512"}, Daemon::Initially::kStopped);
  for (const auto& [folder, file] : {std::pair("/state", "state.db"), {"/log", "audit.jsonl"}}) {
    Checked(MakeDirectories(daemon.directory() + folder, 0700));
    fs::copy(fixtures / file, daemon.directory() + folder);
  }
  daemon.Start();
  EXPECT_EQ(daemon.Get("/v1/keys").Dump(), said("keys.json").Dump());
  EXPECT_EQ(daemon.Get("/v1/epochs/2").Text("text"), Checked(ReadFile(fixtures / "policy.toml")));
  daemon.Create("later");
  EXPECT_EQ(daemon.Cli({"audit", "verify"}).status, 0);
  EXPECT_THAT(Checked(ReadFile(daemon.directory() + "/log/audit.jsonl")),
              ::testing::StartsWith(Checked(ReadFile(fixtures / "audit.jsonl"))));
}

}  // namespace
}  // namespace capfence::test
