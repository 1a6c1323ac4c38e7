#include "kernel/maps.h"

#include <bpf/bpf.h>

#include <bit>
#include <unordered_map>

#include "base/files.h"
#include "base/text.h"
#include "kernel/kernel_btf.h"

namespace capfence {

static_assert(CF_NEVER == kNever);

bool NextKey(int map_fd, const void* key, void* next) {
  return bpf_map_get_next_key(map_fd, key, next) == 0;
}

cf_rate RecordRate(const KernelLimits& limits) {
  return {kSecond / limits.denial_rate, 10 * kSecond};
}
cf_rate RequestRate(const KernelLimits& limits) {
  return {kSecond / limits.agent_rate, 5 * kSecond};
}

namespace {

// Beyond what capabilities may fill, so that a policy can always be changed. They cost nothing
// until they are used.
constexpr uint32_t kPagesForPolicies = 128;

// Entries outlive what they stand for: dead capabilities stay known, a destroyed sandbox waits for
// its tasks, and a roll holds two epochs at once. A path also takes edges of the trie.
uint32_t ScopeSlots(const Limits& limits) {
  return static_cast<uint32_t>(limits.scopes + limits.scopes / 8 + 2 * kDeadKept);
}

uint32_t RuleSlots(const Limits& limits) {
  return static_cast<uint32_t>(2 * size_t{ScopeSlots(limits)} + 8 * limits.policy_rules);
}

}  // namespace

// A hash map's buckets are all allocated, and their number is rounded up to a power of two.
MapSizes SizesFor(const Limits& limits, const KernelLimits& kernel) {
  const auto sandboxes = static_cast<uint32_t>(limits.sandboxes + limits.sandboxes / 8 + 16);
  const uint32_t rules = RuleSlots(limits);
  const auto handovers = static_cast<uint32_t>(std::max<size_t>(4 * limits.sandboxes, 4096));
  return {{"cf_sandboxes", sandboxes},
          {"cf_accounts", sandboxes},
          {"cf_broker_rates", sandboxes},
          {"cf_listeners", sandboxes},
          {"cf_taps", std::min<uint32_t>(2 * sandboxes, 2 * kMostTaps)},
          {"cf_containers", std::min<uint32_t>(sandboxes, kMostContainers)},
          {"cf_host_names", kMostHostNames},
          {"cf_bindings", 2 * sandboxes + 2},
          {"cf_ceilings", std::min<uint32_t>(2 * kClassCount * sandboxes, 16384)},
          {"cf_capabilities", ScopeSlots(limits)},
          {"cf_rules", (rules + CF_PAGE_RULES - 1) / CF_PAGE_RULES + kPagesForPolicies},
          {"cf_buckets", std::bit_floor(rules / 2)},
          {"cf_tags", static_cast<uint32_t>(kernel.tasks)},
          {"cf_open_files", handovers},
          {"cf_handed_over", handovers},
          {"cf_owners", static_cast<uint32_t>(std::max<size_t>(kernel.tasks, 4096))},
          {"cf_file_states", 16384},
          {"cf_terminals", 4096},
          {"cf_launches", 4096},
          {"cf_inspections", 64},
          {"cf_repeats", CF_REPEAT_ENTRIES},
          {"cf_pending", sizeof(cf_pending) / sizeof(__u64)},
          {"cf_guarded", 4096},
          {"cf_denials", static_cast<uint32_t>(kernel.ring_bytes)}};
}

template <typename Entry>
Result<std::span<Entry>> Maps::Map(const Programs& programs, const char* name) {
  static_assert(sizeof(Entry) % 8 == 0, "the kernel pads the entries of an array to 8 bytes");
  CF_ASSIGN(const uint32_t entries, MaxEntries(programs.MapFd(name)));
  CF_ASSIGN(Mapping mapping, MapMemory(programs.MapFd(name), entries * sizeof(Entry), 0, true));
  mappings_.push_back(std::move(mapping));
  return std::span(reinterpret_cast<Entry*>(mappings_.back().get()), entries);
}

Result<Maps> Maps::Open(const Programs& programs) {
  Maps maps;
  const auto first = [](auto entries) { return entries.data(); };
  CF_ASSIGN(maps.fence, maps.Map<cf_fence>(programs, "cf_fence").map(first));
  CF_ASSIGN(maps.config, maps.Map<cf_config>(programs, "cf_config").map(first));
  CF_ASSIGN(maps.host, maps.Map<cf_host>(programs, "cf_host").map(first));
  CF_ASSIGN(const auto words, maps.Map<__u64>(programs, "cf_pending"));
  maps.pending = reinterpret_cast<cf_pending*>(words.data());
  CF_ASSIGN(maps.accounts, maps.Map<cf_account>(programs, "cf_accounts"));
  CF_ASSIGN(maps.repeats, maps.Map<cf_repeat>(programs, "cf_repeats"));
  CF_ASSIGN(maps.sandboxes, maps.Map<cf_sandbox>(programs, "cf_sandboxes"));
  CF_ASSIGN(maps.bindings, maps.Map<cf_binding>(programs, "cf_bindings"));
  CF_ASSIGN(maps.ceilings, maps.Map<cf_ceiling>(programs, "cf_ceilings"));
  CF_ASSIGN(maps.capabilities, maps.Map<cf_capability>(programs, "cf_capabilities"));
  CF_ASSIGN(maps.buckets, maps.Map<cf_bucket>(programs, "cf_buckets"));
  CF_ASSIGN(maps.rules, RulePages::Open(programs.MapFd("cf_rules"), programs.RuleTypes()));
  CF_TRY(maps.rules.Grow(1));
  return maps;
}

void Maps::Format(uint64_t store_id, Fence first_fence, const Limits& limits) {
  *config = {.layout_version = CF_LAYOUT_VERSION,
             .bucket_mask = static_cast<uint32_t>(buckets.size() - 1),
             .hash_seed = RandomNumber(),
             .store_id = store_id,
             .rule_slots = RuleSlots(limits)};
  fence->value = first_fence;
  sandboxes[CF_PROBE_SLOT] = {.id = CF_PROBE_ID, .destroyed_at = kNever, .binding = kProbeBinding};
  bindings[kProbeBinding] = {.sandbox_id = CF_PROBE_ID};
}

Maps::Drift Maps::Recount(const Drift* earlier) const {
  Drift drift;
  // A total that a hook changes meanwhile is left for the next time, or that change would be lost.
  const auto correct = [&](auto& total, auto before, auto counted) {
    if (counted == before) return;
    const Drift::value_type error(&total, counted - before);
    if (earlier == nullptr || earlier->contains(error)) {
      std::atomic_ref(total).compare_exchange_strong(before, counted);
    } else {
      drift.insert(error);
    }
  };
  struct Family {
    __s32 tasks_before, objects_before, tasks = 0, objects = 0;
  };
  const __s64 tasks_before = AtomicLoad(host->tasks);
  const __s64 objects_before = AtomicLoad(host->objects);
  __s64 tasks = 0;
  __s64 objects = 0;
  std::unordered_map<Slot, Family> families;
  for (Slot slot = CF_PROBE_SLOT + 1; slot < sandboxes.size(); ++slot) {
    cf_sandbox& entry = sandboxes[slot];
    if (entry.id == 0) continue;
    const Slot top = FamilyOf(slot);
    const Family before{AtomicLoad(accounts[top].family_tasks),
                        AtomicLoad(accounts[top].family_objects)};
    Family& family = families.try_emplace(top, before).first->second;
    const auto own_tasks = static_cast<__s32>(AtomicLoad(entry.tasks));
    const __s32 own_objects = std::max(AtomicLoad(accounts[slot].objects), 0);
    family.tasks += own_tasks;
    family.objects += own_objects;
    tasks += own_tasks;
    objects += own_objects;
  }
  for (const auto& [slot, family] : families) {
    correct(accounts[slot].family_tasks, family.tasks_before, family.tasks);
    correct(accounts[slot].family_objects, family.objects_before, family.objects);
  }
  correct(host->tasks, tasks_before, tasks);
  correct(host->objects, objects_before, objects);
  return drift;
}

Result<> Maps::DescribeHost(const Programs& programs) const {
  CF_ASSIGN(uint64_t tasks, MaxEntries(programs.MapFd("cf_tags")));
  for (const char* limit : {"/proc/sys/kernel/pid_max", "/proc/sys/kernel/threads-max"}) {
    CF_ASSIGN(const std::string text, ReadFile(limit));
    tasks = std::min(tasks, ParseUnsigned(text.substr(0, text.find('\n'))).value_or(tasks));
  }
  CF_ASSIGN(const uint32_t objects, MaxEntries(programs.MapFd("cf_owners")));
  CF_ASSIGN(host->root, programs.Identify("/"));
  CF_ASSIGN(host->proc_mount, programs.Describe("/proc").map(&cf_identify::mount));
  CF_ASSIGN(host->sys_mount, programs.Describe("/sys").map(&cf_identify::mount));
  host->task_room = tasks;
  host->object_room = objects;
  host->daemon_pid = getpid();
  Recount(nullptr);
  const auto has_cid = [](const cf_sandbox& entry) { return entry.id != 0 && entry.cid != 0; };
  if (std::ranges::any_of(sandboxes, has_cid)) std::ignore = DescribeVsock();
  return {};
}

Result<> Maps::DescribeVsock() const {
  if (host->cid_offset != 0) return {};
  CF_ASSIGN(const KernelBtf kernel, KernelBtf::Load());
  CF_ASSIGN(host->cid_offset, kernel.OffsetOf("vhost_vsock", "vhost_vsock", "guest_cid"));
  return {};
}

Result<> Maps::DescribeTun() const {
  if (host->tun_offsets[2] != 0) return {};
  CF_ASSIGN(const KernelBtf kernel, KernelBtf::Load());
  CF_ASSIGN(host->tun_offsets[0], kernel.OffsetOf("tun", "tun_file", "tun"));
  CF_ASSIGN(host->tun_offsets[1], kernel.OffsetOf("tun", "tun_file", "detached"));
  CF_ASSIGN(const uint32_t device, kernel.OffsetOf("tun", "tun_struct", "dev"));
  host->flow_seed = RandomNumber();
  AtomicStore(host->tun_offsets[2], device);
  return {};
}

std::map<SandboxId, int> SweepHandovers(const Programs& programs,
                                        const std::map<SandboxId, Sandbox>& sandboxes) {
  std::map<SandboxId, int> left;
  const int handed_over = programs.MapFd("cf_handed_over");
  const int open_files = programs.MapFd("cf_open_files");
  for (const cf_handover& key : KeysOf<cf_handover>(handed_over)) {
    uint64_t address = 0;
    uint64_t serial = 0;
    if (!sandboxes.contains(key.sandbox_id) ||
        bpf_map_lookup_elem(handed_over, &key, &address) != 0 ||
        bpf_map_lookup_elem(open_files, &address, &serial) != 0 || serial != key.serial) {
      bpf_map_delete_elem(handed_over, &key);
    } else {
      ++left[key.sandbox_id];
    }
  }
  return left;
}

}  // namespace capfence
