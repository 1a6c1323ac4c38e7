// The rules for taking over pinned maps, and that this build's maps keep to them.
#include "kernel/manifest.h"

#include <bpf/libbpf.h>
#include <capfence/special.h>
#include <gmock/gmock.h>

#include <fstream>
#include <set>

#include "base/files.h"
#include "kernel/programs.h"
#include "kernel/tap_programs.h"
#include "policy/syscalls.h"
#include "tests/unit/policy/helpers.h"

namespace capfence {
namespace {

using ::testing::HasSubstr;
using Object = std::unique_ptr<bpf_object, decltype(&bpf_object__close)>;

Object OpenObject(std::string_view bytes) {
  Object object(bpf_object__open_mem(bytes.data(), bytes.size(), nullptr), bpf_object__close);
  if (!object) throw std::runtime_error("cannot open a BPF object");
  return object;
}

std::map<std::string, MapLayout> LayoutsIn(std::string_view bytes) {
  const Object object = OpenObject(bytes);
  std::map<std::string, MapLayout> layouts;
  bpf_map* map = nullptr;
  bpf_object__for_each_map(map, object.get()) {
    if (!bpf_map__is_internal(map)) layouts[bpf_map__name(map)] = LayoutOf(object.get(), map);
  }
  return layouts;
}

// An array whose value has these fields, of eight bytes each.
MapLayout ArrayOf(const std::vector<std::string>& names) {
  MapLayout layout{BPF_MAP_TYPE_ARRAY, {4, {{"", 0, 4}}}};
  for (const std::string& name : names) {
    layout.value.fields.push_back({name, layout.value.size, 8});
    layout.value.size += 8;
  }
  return layout;
}

std::string Plan(const ManifestEntry& entry, const std::optional<MapLayout>& pinned,
                 const MapLayout& ours) {
  const Result<MapUpgrade> plan = PlanUpgrade(entry, 1, pinned, ours);
  if (!plan) return plan.error().detail;
  return std::array{"keep", "rebuild", "create"}.at(static_cast<size_t>(*plan));
}

TEST(Manifest, NamesEveryMapOfBothBuilds) {
  std::set<std::string> listed;
  for (const ManifestEntry& entry : MapManifest()) {
    listed.emplace(entry.name);
    EXPECT_LE(entry.since, CF_LAYOUT_VERSION) << entry.name;
  }
  for (const bool direct_reads : {false, true}) {
    std::set<std::string> defined;
    for (const auto& [name, layout] : LayoutsIn(ObjectBytes(direct_reads))) defined.insert(name);
    EXPECT_EQ(defined, listed);
  }
}

TEST(Manifest, TakesOverTheMapsOfTheFirstRelease) {
  const auto released = LayoutsIn(Must(ReadFile(CAPFENCE_TESTS_DIR "/upgrade/0.1.0/maps.bpf.o")));
  ASSERT_THAT(released.at("cf_bindings").value.fields,
              testing::Contains(MapField{"classes[6].stale", 196, 4}));
  for (const bool direct_reads : {false, true}) {
    const auto ours = LayoutsIn(ObjectBytes(direct_reads));
    for (const ManifestEntry& entry : MapManifest()) {
      const std::string name(entry.name);
      const auto pinned = released.contains(name) ? std::optional(released.at(name)) : std::nullopt;
      EXPECT_EQ(DetailOf(PlanUpgrade(entry, 1, pinned, ours.at(name))), "no error") << name;
    }
    // The release leaves the cache alone while this word is not the task's handle.
    EXPECT_THAT(released.at("cf_tags").value.fields,
                testing::IsSupersetOf({MapField{"memory.handle", CF_TAG_CACHE_START, 8},
                                       MapField{"memory.trace.names[0]", CF_TAG_CACHE_END, 8}}));
  }
}

TEST(Manifest, AKeptMapMayHaveFieldsRenamedButNotMoved) {
  const ManifestEntry kept{"m", MapUpgrade::kKeep};
  const MapLayout pinned = ArrayOf({"from", "until", "unused"});
  EXPECT_EQ(Plan(kept, pinned, pinned), "keep");
  EXPECT_EQ(Plan(kept, pinned, ArrayOf({"since", "until", "flags"})), "keep");
  EXPECT_THAT(Plan(kept, pinned, ArrayOf({"until", "from", "unused"})), HasSubstr("field from"));
  EXPECT_THAT(Plan(kept, pinned, ArrayOf({"until", "other", "unused"})), HasSubstr("field from"));
  EXPECT_THAT(Plan(kept, pinned, ArrayOf({"from", "until"})), HasSubstr("24 bytes, not 16"));
  MapLayout other = pinned;
  other.type = BPF_MAP_TYPE_HASH;
  EXPECT_THAT(Plan(kept, pinned, other), HasSubstr("another type"));
  other = pinned;
  other.key = ArrayOf({"wide"}).value;
  EXPECT_THAT(Plan(kept, pinned, other), HasSubstr("4 bytes, not 8"));
}

TEST(Manifest, ScratchSpaceMayBeLaidOutAnew) {
  const ManifestEntry tags{"m", MapUpgrade::kKeep, 1, 8};
  EXPECT_EQ(Plan(tags, ArrayOf({"id", "a", "b"}), ArrayOf({"id", "b", "a"})), "keep");
  EXPECT_THAT(Plan(tags, ArrayOf({"id", "a", "b"}), ArrayOf({"a", "id", "b"})),
              HasSubstr("field id"));
}

TEST(Manifest, AMissingMapIsCreatedOnlyIfItIsNewOrDisposable) {
  const MapLayout ours = ArrayOf({"a"});
  EXPECT_EQ(Plan({"m", MapUpgrade::kKeep}, std::nullopt, ours), "it is missing");
  EXPECT_EQ(Plan({"m", MapUpgrade::kRebuild}, std::nullopt, ours), "it is missing");
  EXPECT_EQ(Plan({"m", MapUpgrade::kKeep, 2}, std::nullopt, ours), "create");
  EXPECT_EQ(Plan({"m", MapUpgrade::kCreate}, std::nullopt, ours), "create");
  EXPECT_EQ(Plan({"m", MapUpgrade::kCreate}, ArrayOf({"a", "b"}), ours), "create");
}

TEST(Manifest, ARebuiltMapKeepsEveryFieldByItsName) {
  const ManifestEntry rebuilt{"m", MapUpgrade::kRebuild};
  const MapLayout pinned = ArrayOf({"a", "b"});
  const MapLayout ours = ArrayOf({"b", "new", "a"});
  EXPECT_EQ(Plan(rebuilt, pinned, ours), "rebuild");
  EXPECT_THAT(Plan(rebuilt, pinned, ArrayOf({"b"})), HasSubstr("no place for its field a"));
  const std::array<uint64_t, 2> from = {1, 2};
  std::array<uint64_t, 3> to{};
  Must(LayoutConverter::Between(pinned.value, ours.value))
      .Convert(std::as_bytes(std::span(from)), std::as_writable_bytes(std::span(to)));
  EXPECT_THAT(to, testing::ElementsAre(2, 0, 1));
}

TEST(Programs, EachHookHasACaseThatRunsOnEveryKernel) {
  std::set<std::string> listed;
  std::ifstream file(CAPFENCE_TESTS_DIR "/guest/kernels/hooks.txt");
  for (std::string line; std::getline(file, line);) {
    if (line.empty() || line.starts_with('#')) continue;
    for (const std::string_view name : SplitNames(std::string_view(line).substr(line.find(' ')))) {
      if (!name.empty()) listed.insert(fmt::format("cf_{}", name));
    }
  }
  std::set<std::string> defined;
  for (const auto bytes : {ObjectBytes(true), TapObjectBytes(true)}) {
    const Object object = OpenObject(bytes);
    bpf_program* program = nullptr;
    bpf_object__for_each_program(program, object.get()) defined.insert(bpf_program__name(program));
  }
  EXPECT_EQ(listed, defined);
}

TEST(FileSystems, BothNtfsDriversMayIgnoreCase) {
  EXPECT_TRUE(cf_ignores_case(0x5346544e));
  EXPECT_TRUE(cf_ignores_case(0x7366746e));
  EXPECT_FALSE(cf_ignores_case(EXT4_SUPER_MAGIC));
}

}  // namespace
}  // namespace capfence
