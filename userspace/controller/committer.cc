#include "controller/committer.h"

#include <algorithm>

#include "graph/requests.h"

namespace capfence {

Result<Change> Committer::Commit(Change change, const std::optional<IdempotentRequest>& request) {
  const BootTime start = BootNow();
  ApproveCoveredRequests(state_.graph, start, change);
  change.actor.AddTo(change.facts);
  const std::vector<SandboxId> touched = state_.graph.Touched(change);
  CF_TRY(Prepare(change, touched.size()));
  if (request) {
    change.idempotency = request->RecordOf(request->render(change));
    const std::lock_guard lock(state_.graph.mutex());
    idempotency_.NoteKey(request->key);
  }
  reporter_.ReportLaunches();
  denials_.Move();  // Keeps the log close to the order of the fence.
  Checkpoint("reserved");
  CF_TRY(state_.store.Record(change));
  Checkpoint("recorded");

  // Nothing below can fail. After a crash, the next start finishes it from the store.
  const Fence planned = change.fence;
  state_.graph.Apply(change);
  if (change.added_key) state_.keys.Add(change.added_key->id, change.added_key->secret);
  if (change.retired_key) state_.keys.Remove(*change.retired_key);
  state_.mirror.Stage(state_.graph, change, touched);
  PutInForce(change, touched);
  Checkpoint("committed");
  reporter_.ReportCommit(EventOf(change, BootNow() - start));
  Checkpoint("reported");

  const bool only_gives = !change.minted.empty() && !change.first_binding;
  if (!only_gives && std::ranges::any_of(touched, std::bind_front(&State::MayHaveTasks, &state_))) {
    change.paused = kernel_.Sweep({touched.begin(), touched.end()}, change.fence);
  }
  kernel_.UnpauseAllowed();
  reporter_.ReportPauses();
  if (request && (change.fence != planned || !change.paused.empty())) {
    idempotency_.Keep(request->RecordOf(request->render(change)));
  }
  if (change.kind == ChangeKind::kDestroy) cleanup_.AfterDestroy(change);
  return RefuseIfEnded(std::move(change));
}

// All that can refuse a planned change, but for the store's write itself.
Result<> Committer::Prepare(const Change& change, size_t touched) {
  if (gate_) CF_TRY(gate_(change));
  if (state_.store.IsDetached()) CF_TRY(writes_.RestoreFiles());
  CF_TRY(writes_.Flush());
  CF_TRY(reporter_.CheckRoom(change));
  return MakeRoom(change, touched);
}

// Dead capabilities are kept only so that a denial can name them, which must not hold up a grant.
Result<> Committer::MakeRoom(const Change& change, size_t touched) {
  constexpr size_t kFewestKept = 8;
  const auto reserve = [&] { return state_.mirror.Reserve(state_.graph, change, touched); };
  if (reserve()) return {};
  cleanup_.ForgetEmptySandboxes();
  Result<> room = reserve();
  for (size_t kept = kDeadKept; !room && kept > kFewestKept && change.revoked.empty();) {
    cleanup_.ForgetDeadBeyond(kept /= 2);
    room = reserve();
  }
  return room;
}

// What is staged counts for nothing until this has found no restriction ahead of it. Each that it
// does find took the change's number, so the change gets the next.
void Committer::PutInForce(Change& change, const std::vector<SandboxId>& touched) {
  Graph& graph = state_.graph;
  Fence fence = change.fence;
  while (true) {
    std::unique_lock lock(graph.mutex());
    std::vector<Journal::Entry> entries = state_.journal.Take();
    if (entries.empty()) {
      state_.mirror.Stamp(fence);
      Checkpoint("staged");
      state_.mirror.Commit(fence);
      break;
    }
    lock.unlock();
    if (fence == change.fence) {
      writes_.Push([](Store& store) { return store.Renumber(Store::kUnnumbered); });
    }
    Checkpoint("renumbered");
    fence = entries.back().fence + 1;
    for (Journal::Entry& entry : entries) {
      const Change restriction = RecordRestriction(entry);
      std::vector<SandboxId> both = graph.Touched(restriction);
      std::erase_if(both, [&](SandboxId id) { return !std::ranges::binary_search(touched, id); });
      state_.mirror.Stage(graph, restriction, both);
    }
  }
  if (fence == change.fence) return;
  change.facts.push_back({"overtaken_by", fence - change.fence});
  graph.Renumber(change, fence);
  writes_.Push([fence](Store& store) { return store.Renumber(fence); });
}

// A restriction that overtook the commit came first, and may have ended what that gives. The
// request is then refused like any other: it leaves no sandbox, and its Idempotency-Key is unused.
Result<Change> Committer::RefuseIfEnded(Change made) {
  const Graph& graph = state_.graph;
  for (const Capability& given : made.minted) {
    const Fence ended_at = graph.capabilities().at(given.id).revoked_at;
    if (ended_at == kNever) continue;
    if (made.idempotency) {
      writes_.Push(
          [key = made.idempotency->key](Store& store) { return store.DropIdempotencyRecord(key); });
    }
    for (const Sandbox& created : made.sandboxes) {
      const Sandbox* live = graph.LiveSandbox(created.id);
      if (live != nullptr) CF_TRY(Commit(PlanDestroy(graph, made.actor, {live}), std::nullopt));
    }
    return Fail(Code::kRevoked, "it was revoked at fence {}, while it was being given", ended_at);
  }
  return made;
}

void Committer::CatchUp(std::string_view serving) {
  std::unique_lock lock(state_.graph.mutex());
  idempotency_.NoteServing(serving);
  std::vector<Journal::Entry> entries = state_.journal.Take();
  lock.unlock();
  for (Journal::Entry& entry : entries) RecordRestriction(entry);
  reporter_.ReportPauses();
}

// It is planned again, since a commit that it overtook may have added to what it reaches.
Change Committer::Replan(Journal::Entry& entry) const {
  Change change = PlanRestriction(state_.graph, entry.restriction);
  change.fence = entry.fence;
  // PlanAhead leaves these empty, since they can be long.
  for (const Fact& fact : change.facts) {
    if (fact.name != "scopes" && fact.name != "except") continue;
    std::ranges::replace_if(
        entry.facts, [&](const Fact& kept) { return kept.name == fact.name; }, fact);
  }
  change.facts = std::move(entry.facts);
  change.idempotency = std::move(entry.idempotency);
  for (Sandbox& sandbox : change.sandboxes) {
    if (sandbox.destroyed()) sandbox.destroyed_at = change.fence;
  }
  return change;
}

// Brings the store, the graph and the log up to a restriction that the kernel has already.
Change Committer::RecordRestriction(Journal::Entry& entry) {
  recording_ = entry.fence;
  Change change = Replan(entry);
  reporter_.ReportLaunches();
  denials_.Move(change.fence - 1);
  writes_.Push([change](Store& store) { return store.RecordUrgent(change); });
  state_.graph.Apply(change);
  reporter_.ReportCommit(EventOf(change, entry.nanoseconds));
  Checkpoint("reported");
  ReleaseJournalOnceStored(entry.end);
  if (change.kind == ChangeKind::kDestroy) cleanup_.AfterDestroy(change);
  recording_ = 0;
  return change;
}

void Committer::ReleaseJournalOnceStored(uint64_t end) {
  writes_.Push([this, end](Store&) {
    state_.journal.Release(end);
    return Result<>();
  });
}

// An entry of the journal that the store has already adds nothing.
Result<> Committer::Recover() {
  std::vector<Event> unreported(1);  // Or perhaps they were.
  CF_ASSIGN(unreported.front(), state_.store.LastEvent());
  for (Journal::Entry& entry : state_.journal.Take()) {
    const Change change = Replan(entry);
    writes_.Push([change](Store& store) { return store.RecordUrgent(change); });
    state_.graph.Apply(change);
    if (change.idempotency) idempotency_.NoteKey(change.idempotency->key);
    unreported.insert(std::ranges::upper_bound(unreported, change.fence, {}, &Event::fence),
                      EventOf(change, 0));
  }
  CF_TRY(state_.mirror.Recover(state_.graph));
  reporter_.Resume(std::move(unreported));
  ReleaseJournalOnceStored(state_.mirror.maps().pending->tail);
  return {};
}

}  // namespace capfence
