// The functions that the hooks and the daemon share.
#include <gmock/gmock.h>

#include <bit>

#include "policy/reason.h"

namespace capfence {
namespace {

// In the order in which they win.
constexpr std::array kFaults = {
    "no_capability", "revoked",     "expired",       "lease_lapsed",
    "suspended",     "stale_epoch", "out_of_policy", "prerequisite_missing"};

// Bit N of `faults` says whether kFaults[N] applies.
cf_reason ReasonWith(unsigned faults) {
  const auto has = [&](int bit) { return (faults >> bit & 1) != 0; };
  return cf_access_reason(
      {.capability = has(0) ? CF_NO_CAPABILITY : cf_capability_reason({has(1), has(2), has(3)}),
       .policy = cf_policy_reason({has(4), has(5), has(6), has(7)})});
}

TEST(Reasons, TheFirstThatAppliesWinsInEveryCombination) {
  EXPECT_EQ(ReasonWith(0), CF_ALLOWED);
  for (unsigned faults = 1; faults < 1U << kFaults.size(); ++faults) {
    const int first = std::countr_zero(faults);
    const cf_reason reason = ReasonWith(faults);
    EXPECT_EQ(NameOf(reason), kFaults.at(first)) << faults;
    EXPECT_EQ(ErrnoNameFor(reason), first == 0 ? "EPERM" : "EACCES") << faults;
    // The search for the best capability compares these numbers.
    EXPECT_EQ(reason, first) << faults;
  }
}

TEST(Reasons, ThoseThatNoCapabilityCausesGiveEperm) {
  for (const cf_reason reason : {CF_SYSCALL_NOT_ALLOWED, CF_ISOLATION, CF_LIMIT})
    EXPECT_EQ(cf_errno_for(reason), EPERM) << NameOf(reason);
}

TEST(Reasons, LearningWaivesOnlyAMissingCapability) {
  const std::vector<std::pair<cf_access_facts, cf_reason>> table = {
      {{CF_NO_CAPABILITY, CF_ALLOWED, false, true}, CF_ALLOWED},
      {{CF_NO_CAPABILITY, CF_OUT_OF_POLICY, false, true}, CF_NO_CAPABILITY},
      {{CF_NO_CAPABILITY, CF_SUSPENDED, false, true}, CF_NO_CAPABILITY},
      {{CF_NO_CAPABILITY, CF_ALLOWED, false, true, true}, CF_NO_CAPABILITY},
      {{CF_NO_CAPABILITY, CF_ALLOWED, true, true}, CF_ISOLATION},
      {{CF_NO_CAPABILITY, CF_SUSPENDED, true, false}, CF_ISOLATION},
      {{CF_REVOKED, CF_ALLOWED, false, true}, CF_REVOKED},
      {{CF_REVOKED, CF_ALLOWED, true, false}, CF_REVOKED},
      {{CF_ALLOWED, CF_STALE_EPOCH, true, true}, CF_STALE_EPOCH},
      {{CF_ALLOWED, CF_ALLOWED, true, false, true}, CF_ALLOWED}};
  for (size_t row = 0; row < table.size(); ++row)
    EXPECT_EQ(cf_access_reason(table[row].first), table[row].second) << "row " << row;
}

TEST(SpecialFiles, EachKindHasItsTreatment) {
  constexpr uint32_t kNull = CF_DEVICE(1, 3);
  const std::vector<std::pair<cf_file_facts, cf_treatment>> table = {
      {{TMPFS_MAGIC, S_IFREG}, CF_BY_PATH},
      {{.magic = TMPFS_MAGIC, .mode = S_IFREG, .others_memory = true}, CF_BY_NAME},
      {{.magic = PIPEFS_MAGIC, .mode = S_IFIFO, .internal = true}, CF_FREE},
      {{.magic = BPF_FS_MAGIC, .mode = S_IFREG, .internal = true}, CF_FORBIDDEN},
      {{SYSFS_MAGIC, S_IFREG}, CF_BY_PATH},
      {{.magic = SYSFS_MAGIC, .mode = S_IFREG, .writing = true}, CF_FORBIDDEN},
      {{PROC_SUPER_MAGIC, S_IFREG}, CF_AS_PROC},
      {{TMPFS_MAGIC, S_IFCHR, kNull}, CF_BY_PATH},
      {{TMPFS_MAGIC, S_IFBLK, kNull}, CF_BY_NAME},
      {{TMPFS_MAGIC, S_IFCHR, CF_DEVICE(1, 1)}, CF_BY_NAME},
      {{.mode = S_IFCHR, .device = kNull, .changes_entry = true}, CF_FORBIDDEN},
      {{.mode = S_IFCHR, .device = CF_TTY_DEVICE, .foreign_terminal = true}, CF_FORBIDDEN},
      {{DEVPTS_SUPER_MAGIC, S_IFCHR, CF_DEVICE(136, 0)}, CF_AS_PTY}};
  for (size_t row = 0; row < table.size(); ++row)
    EXPECT_EQ(cf_treat_file(table[row].first), table[row].second) << "row " << row;
}

TEST(SpecialFiles, ProcIsOpenOnlyForTasksInside) {
  struct Row {
    cf_proc_facts facts;
    cf_treatment reading;
    cf_treatment writing;
  };
  for (Row row :
       {Row{{CF_PROC_ROOT}, CF_FREE, CF_FORBIDDEN},
        {{CF_PROC_HOST}, CF_BY_PATH, CF_FORBIDDEN},
        {{CF_PROC_TASK}, CF_FREE, CF_FREE},
        {{.entry = CF_PROC_TASK, .task_paused = true}, CF_FREE, CF_FORBIDDEN},
        {{.entry = CF_PROC_TASK, .task_outside = true}, CF_FORBIDDEN, CF_FORBIDDEN},
        {{CF_PROC_TASK_SHARED}, CF_FREE, CF_FORBIDDEN},
        {{.entry = CF_PROC_TASK_SHARED, .task_outside = true}, CF_FORBIDDEN, CF_FORBIDDEN}}) {
    EXPECT_EQ(cf_treat_proc(row.facts), row.reading) << row.facts.entry;
    row.facts.writing = true;
    EXPECT_EQ(cf_treat_proc(row.facts), row.writing) << row.facts.entry;
  }
}

TEST(Rates, AllowABurstAndThenOneInEachInterval) {
  constexpr cf_rate kRate{.interval = 100, .burst = 300};
  __u64 due = 0;
  const auto admitted_at = [&](cf_rate rate, uint64_t now) {
    int count = 0;
    while (cf_rate_admit(rate, &due, now)) ++count;
    return count;
  };
  EXPECT_EQ(admitted_at(kRate, 1000), 4);
  EXPECT_EQ(cf_rate_wait(kRate, due, 1060), 40);
  EXPECT_EQ(admitted_at(kRate, 1099), 0);
  EXPECT_EQ(admitted_at(kRate, 1100), 1);
  EXPECT_EQ(admitted_at(kRate, 9000), 4);  // A long silence earns no more than one burst.
  EXPECT_EQ(admitted_at(cf_family_rate(kRate), 20000), 13);
}

}  // namespace
}  // namespace capfence
