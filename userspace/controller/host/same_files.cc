#include "controller/host/same_files.h"

#include <sys/stat.h>

#include <algorithm>

#include "base/files.h"
#include "base/text.h"
#include "kernel/mounts.h"
#include "policy/scope_set.h"

namespace capfence {
namespace {

using MountTables = std::vector<MountTable>;

Result<MountTables> MountsOfProcess(int pid) {
  CF_ASSIGN(const std::string text, ReadFile(fmt::format("/proc/{}/mountinfo", pid)));
  return MountTables{MountTable(text)};
}

// A table for each namespace that the sandbox has an enforced task in. A child's first task comes
// from its parent.
Result<MountTables> MountsOf(const State& state, const Sandbox& sandbox,
                             const std::vector<TaggedTask>& tasks) {
  if (!HasOwnMounts(state, sandbox)) return MountsOfProcess(getpid());
  std::set<ino_t> seen;
  MountTables tables;
  for (const TaggedTask& task : tasks) {
    struct stat space{};
    if (task.sandbox != sandbox.id || !task.enforced ||
        stat(fmt::format("/proc/{}/ns/mnt", task.pid).c_str(), &space) != 0 ||
        seen.contains(space.st_ino)) {
      continue;
    }
    if (Result<MountTables> one = MountsOfProcess(task.pid)) {
      seen.insert(space.st_ino);
      tables.push_back(std::move(one->front()));
    }
  }
  if (!tables.empty()) return tables;
  const Sandbox* parent = state.graph.ParentOf(sandbox);
  if (parent != nullptr && HasOwnMounts(state, *parent)) return MountsOf(state, *parent, tasks);
  return Fail(Code::kPathDiffers,
              "sandbox {} had mounts of its own, and has no task to show what a path means there",
              sandbox.name);
}

Result<> Compare(const MountTables& one, const MountTables& other, const ScopeSet& scopes,
                 std::string_view whom) {
  for (const Scope& scope : scopes.allow) {
    const auto* place = std::get_if<PathScope>(&scope);
    if (place == nullptr) continue;
    const MountTable::Meaning meaning = one.front().MeaningOf(place->path);
    const auto agrees = [&](const MountTable& table) {
      return table.MeaningOf(place->path) == meaning;
    };
    if (meaning.empty() || !std::ranges::all_of(one, agrees) ||
        !std::ranges::all_of(other, agrees)) {
      return Fail(Code::kPathDiffers, "{} is not the same files to {}, whose mounts differ",
                  Quote(place->path), whom);
    }
  }
  return {};
}

}  // namespace

bool HasOwnMounts(const State& state, const Sandbox& sandbox) {
  const Sandbox* parent = state.graph.ParentOf(sandbox);
  return AtomicLoad(state.CountersOf(sandbox).own_mounts) != 0 ||
         (parent != nullptr && HasOwnMounts(state, *parent));
}

Result<> CheckSameFiles(const State& state, const Kernel& kernel, const Sandbox& giver,
                        const Sandbox& receiver, const ScopeSet& scopes) {
  if (!HasPaths(scopes.allow) || giver.id == receiver.id ||
      (!HasOwnMounts(state, giver) && !HasOwnMounts(state, receiver))) {
    return {};
  }
  CF_ASSIGN(const auto tasks, kernel.ListTasks());
  CF_ASSIGN(const MountTables from, MountsOf(state, giver, tasks));
  CF_ASSIGN(const MountTables to, MountsOf(state, receiver, tasks));
  return Compare(from, to, scopes, fmt::format("sandboxes {} and {}", giver.name, receiver.name));
}

Result<> CheckSameFiles(const State& state, const Kernel& kernel, const Sandbox& sandbox,
                        int launcher_pid) {
  const Sandbox* parent = state.graph.ParentOf(sandbox);
  if (parent == nullptr || !HasOwnMounts(state, *parent)) return {};
  ScopeSet given;
  for (const Capability* held : state.graph.HeldBy(sandbox.id)) {
    if (held->parent == 0 || held->from_base || held->revoked()) continue;
    given.allow.insert(given.allow.end(), held->scopes.allow.begin(), held->scopes.allow.end());
  }
  if (!HasPaths(given.allow)) return {};
  CF_ASSIGN(const auto tasks, kernel.ListTasks());
  CF_ASSIGN(const MountTables from, MountsOf(state, *parent, tasks));
  CF_ASSIGN(const MountTables to, MountsOfProcess(launcher_pid));
  return Compare(from, to, given, fmt::format("sandbox {} and this launcher", parent->name));
}

}  // namespace capfence
