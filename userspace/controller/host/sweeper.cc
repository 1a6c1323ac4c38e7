#include "controller/host/sweeper.h"

#include <spdlog/spdlog.h>

#include <csignal>
#include <filesystem>
#include <thread>

#include "base/text.h"

namespace capfence {
namespace {

using namespace std::chrono_literals;
using Threads = std::vector<cf_use>;  // Of one process.

Slot SlotIn(const cf_use& use) { return use.handle & ((1U << CF_SLOT_BITS) - 1); }
SandboxId SandboxIn(const cf_use& use) { return use.handle >> CF_SLOT_BITS; }

std::map<uint32_t, Threads> ByProcess(const std::vector<cf_use>& tasks) {
  std::map<uint32_t, Threads> processes;
  for (const cf_use& task : tasks) processes[task.pid].push_back(task);
  return processes;
}

struct DeniedMapping {
  cf_use mapping;
  cf_reason reason;
};

// Any thread will do, unless it exits meanwhile. It fails if they all have.
Result<std::optional<DeniedMapping>> FindDeniedMapping(const Inspector& inspector,
                                                       const Threads& threads) {
  Result<std::vector<cf_use>> listed = inspector.ListMappings(threads.front().tid);
  for (size_t i = 1; !listed && i < threads.size(); ++i)
    listed = inspector.ListMappings(threads[i].tid);
  CF_ASSIGN(const std::vector<cf_use> mappings, std::move(listed));
  std::set<__u64> judged;
  for (const cf_use& mapping : mappings) {
    const cf_reason reason =
        judged.insert(mapping.file).second ? inspector.Judge(mapping) : CF_ALLOWED;
    if (reason != CF_ALLOWED) return DeniedMapping{mapping, reason};
  }
  return std::nullopt;
}

std::string PathOfMapping(const cf_use& mapping) {
  std::error_code gone;
  const std::string link =
      fmt::format("/proc/{}/map_files/{:x}-{:x}", mapping.tid, mapping.start, mapping.end);
  return Escape(std::filesystem::read_symlink(link, gone).string());
}

}  // namespace

// One sweep. Tasks go on running, so it lists them again until every call and mapping is decided.
class Sweeper::Pass {
 public:
  Pass(Sweeper& sweeper, Fence since, const std::set<SandboxId>* only)
      : sweeper_(sweeper), inspector_(sweeper.programs_, since), since_(since), only_(only) {}
  Pass(const Pass&) = delete;
  Pass& operator=(const Pass&) = delete;
  ~Pass() {
    for (cf_account* family : fork_blocked_) std::atomic_ref(family->forks_held).fetch_sub(1);
  }

  Result<> Run() {
    for (bool first = true;; first = false) {
      timed_out_ = std::chrono::steady_clock::now() >= deadline_;
      Result<std::vector<cf_use>> listed = inspector_.ListCalls();
      while (!listed && std::chrono::steady_clock::now() < deadline_)
        listed = inspector_.ListCalls();
      CF_ASSIGN(std::vector<cf_use> tasks, std::move(listed));
      std::erase_if(tasks, [&](const cf_use& task) { return !IsInScope(task); });
      const bool mappings_settled = SettleMappings(ByProcess(tasks));
      SettleCalls(tasks, first);
      if (timed_out_ || (mappings_settled && undecided_.empty())) return {};
      if (!first) std::this_thread::sleep_for(200us);
    }
  }

  const std::map<uint32_t, SandboxId>& paused() const { return paused_; }

 private:
  // A call in flight can bring a process a mapping, or take one into a child. So each is examined
  // once its threads have left such calls, and is done with once they have left them again.
  struct Progress {
    bool examined = false;
    bool done = false;
    std::optional<std::set<uint32_t>> awaited;
  };

  // A task can bring a mapping down from any sandbox above its own.
  bool AnyAtOrAbove(const cf_use& task, const std::function<bool(const cf_use&)>& holds) const {
    cf_use at = task;
    for (int level = 0; level <= CF_MAX_NESTING && at.handle != 0; ++level) {
      if (holds(at)) return true;
      at.handle = sweeper_.maps_.sandboxes[SlotIn(at)].parent;
    }
    return false;
  }

  // The tasks of a destroyed sandbox are killed.
  bool IsInScope(const cf_use& task) const {
    const auto is_named = [this](const cf_use& at) { return only_->contains(SandboxIn(at)); };
    return SlotIn(task) != CF_PROBE_SLOT && (only_ == nullptr || AnyAtOrAbove(task, is_named)) &&
           AtomicLoad(sweeper_.maps_.sandboxes[SlotIn(task)].destroyed_at) == kNever;
  }

  cf_account& FamilyOf(const cf_use& task) const {
    return sweeper_.maps_.accounts[sweeper_.maps_.FamilyOf(SlotIn(task))];
  }

  bool MayHaveLostMapping(const cf_use& task) const {
    const __u64 flags = AtomicLoad(FamilyOf(task).flags);
    return (flags & (CF_TRACKED | CF_HAD_MAPPING)) != CF_TRACKED &&
           AnyAtOrAbove(task, [this](const cf_use& at) {
             return AtomicLoad(sweeper_.maps_.accounts[SlotIn(at)].writing_narrowed) >= since_;
           });
  }

  // Only a call that began before the first listing can have missed the commit.
  void SettleCalls(const std::vector<cf_use>& tasks, bool first) {
    const std::set<uint32_t> earlier = std::exchange(undecided_, {});
    std::vector<cf_use> denied;
    for (const cf_use& task : tasks) {
      if (task.call < CF_CALL_UNDECIDED || (!first && !earlier.contains(task.tid))) continue;
      const cf_reason reason = task.call == CF_CALL_ALLOWED ? inspector_.Judge(task) : CF_LIMIT;
      if (reason == CF_LIMIT && !timed_out_) {
        undecided_.insert(task.tid);
      } else if (reason != CF_ALLOWED) {
        denied.push_back(task);
      }
    }
    InterruptCalls(denied, std::chrono::steady_clock::now() + kTimeout);
  }

  bool SettleMappings(const std::map<uint32_t, Threads>& processes) {
    constexpr size_t kMostGrowthRounds = 8;
    bool settled = true;
    std::set<cf_account*> grown;
    for (const auto& [pid, threads] : processes) {
      if (!MayHaveLostMapping(threads.front())) continue;
      const auto [known, is_new] = progress_.try_emplace(pid);
      if (is_new) grown.insert(&FamilyOf(threads.front()));
      if (known->second.done) continue;
      settled = Advance(known->second, threads, processes) && settled;
    }
    // A process that keeps moving to a new child would never be caught.
    if (!grown.empty() && ++growth_rounds_ >= kMostGrowthRounds) {
      for (cf_account* family : grown) {
        if (fork_blocked_.insert(family).second) std::atomic_ref(family->forks_held).fetch_add(1);
      }
    }
    return settled;
  }

  // Returns whether this listing shows all that can come of the process.
  bool Advance(Progress& progress, const Threads& threads, const std::map<uint32_t, Threads>& all) {
    std::set<uint32_t> busy;
    for (const cf_use& thread : threads) {
      if (thread.call == CF_CALL_MAPS &&
          (!progress.awaited || progress.awaited->contains(thread.tid))) {
        busy.insert(thread.tid);
      }
    }
    const bool had_to_wait = progress.awaited.has_value();
    progress.awaited = busy;
    if (!busy.empty() && !timed_out_) return false;
    progress.awaited.reset();
    if (paused_.contains(threads.front().pid)) {
      progress.done = true;
      return !had_to_wait;
    }
    if (only_ == nullptr) sweeper_.Adopt(threads.front().pid, SandboxIn(threads.front()));
    const auto denied = FindDeniedMapping(inspector_, threads);
    if (!denied && !timed_out_) return false;
    progress.done = std::exchange(progress.examined, true);
    if (denied && !*denied) return progress.done && !had_to_wait;
    // One whose threads keep ending before they can be asked is paused unseen.
    PauseWithTracers(threads, all,
                     denied ? PauseNotice{.reason = (*denied)->reason,
                                          .object = PathOfMapping((*denied)->mapping)}
                            : PauseNotice{.reason = CF_LIMIT, .object = "its mappings"});
    return false;
  }

  // A tracer could write to the memory of a paused process.
  void PauseWithTracers(const Threads& threads, const std::map<uint32_t, Threads>& all,
                        const PauseNotice& notice) {
    for (std::vector<const Threads*> waiting = {&threads}; !waiting.empty();) {
      const Threads& next = *waiting.back();
      waiting.pop_back();
      if (!paused_.emplace(next.front().pid, SandboxIn(next.front())).second) continue;
      sweeper_.Pause(next.front().pid, SandboxIn(next.front()), notice, deadline_);
      for (const cf_use& thread : next) {
        const auto tracer = all.find(thread.tracer);
        if (tracer != all.end() && MayHaveLostMapping(tracer->second.front()))
          waiting.push_back(&tracer->second);
      }
    }
  }

  static constexpr auto kTimeout = 2s;

  Sweeper& sweeper_;
  Inspector inspector_;
  Fence since_;
  const std::set<SandboxId>* only_;
  Deadline deadline_ = std::chrono::steady_clock::now() + kTimeout;
  bool timed_out_ = false;
  std::set<uint32_t> undecided_;  // Threads.
  std::map<uint32_t, Progress> progress_;
  size_t growth_rounds_ = 0;
  std::set<cf_account*> fork_blocked_;
  std::map<uint32_t, SandboxId> paused_;
};

std::vector<PausedProcess> Sweeper::Run(Fence since, const std::set<SandboxId>* only) {
  Pass pass(*this, since, only);
  if (const Result<> swept = pass.Run(); !swept) spdlog::error("{}", swept.error().detail);
  std::vector<PausedProcess> paused;
  for (const auto& [pid, id] : pass.paused()) {
    const std::lock_guard lock(graph_.mutex());
    if (const Sandbox* sandbox = graph_.LiveSandbox(id))
      paused.push_back({static_cast<int>(pid), sandbox->name});
  }
  return paused;
}

void Sweeper::Adopt(uint32_t pid, SandboxId sandbox) {
  const std::lock_guard lock(mutex_);
  if (std::string cgroup = Cgroups::PausedIn(static_cast<int>(pid)); !cgroup.empty()) {
    pauses_[pid] = {sandbox, std::move(cgroup)};
  }
}

void Sweeper::Pause(uint32_t pid, SandboxId sandbox, PauseNotice notice, Deadline deadline) {
  notice.paused = true;
  notice.pid = static_cast<int>(pid);
  notice.sandbox = sandbox;
  const std::lock_guard lock(mutex_);
  Result<std::string> cgroup = cgroups_.Pause(notice.pid, deadline);
  if (!cgroup) {
    // Another task of the sandbox could undo this one.
    if (kill(notice.pid, SIGSTOP) == 0)
      spdlog::error("process {} is only stopped: {}", pid, cgroup.error().detail);
    return;
  }
  if (!pauses_.insert_or_assign(pid, PauseEntry{sandbox, std::move(*cgroup)}).second) return;
  const std::lock_guard noting(notices_mutex_);
  notices_.push_back(std::move(notice));
}

// The mutex is held from the check to the resume, so a sweep that comes between pauses it anew.
void Sweeper::UnpauseAllowed() {
  const std::lock_guard lock(mutex_);
  if (pauses_.empty()) return;
  const Inspector inspector(programs_, 0);
  const auto processes = inspector.ListCalls().map(ByProcess);
  if (!processes) return;
  std::set<uint32_t> staying;
  for (const auto& [pid, held] : pauses_) {
    const auto found = processes->find(pid);
    if (found == processes->end()) continue;
    const auto denied = FindDeniedMapping(inspector, found->second);
    if (denied && !*denied) continue;
    for (std::vector<uint32_t> waiting = {pid}; !waiting.empty();) {
      const auto next = processes->find(waiting.back());
      waiting.pop_back();
      if (next == processes->end() || !staying.insert(next->first).second) continue;
      for (const cf_use& thread : next->second) waiting.push_back(thread.tracer);
    }
  }
  std::erase_if(pauses_, [&](const auto& entry) {
    const auto& [pid, held] = entry;
    if (staying.contains(pid)) return false;
    if (processes->contains(pid)) {
      cgroups_.Resume(static_cast<int>(pid));
      const std::lock_guard noting(notices_mutex_);
      notices_.push_back({false, static_cast<int>(pid), held.sandbox});
    }
    cgroups_.RemoveIfEmpty(held.cgroup);
    return true;
  });
}

std::vector<PauseNotice> Sweeper::TakeNotices() {
  const std::lock_guard lock(notices_mutex_);
  return std::exchange(notices_, {});
}

}  // namespace capfence
