// The part of Session that renews the lease. One transaction writes this host's status and reads
// the log, so a record either came before it and is committed first, or comes after the lease
// began.
#include <spdlog/spdlog.h>

#include <algorithm>
#include <charconv>

#include "fleet/session.h"

namespace capfence::fleet {

void Session::Scan() {
  next_sync_ = next_scan_ = 0;
  hooks_.wake();
}

// Others take it as this giver's word that the log has every revocation it knows of, and with no
// problem, that it will still know after a restart.
Status Session::NextStatus(const std::string& problem) {
  if (!applier_.HasUnloggedRevocation(beat())) vouched_ = committed_;
  const Result<> saved = replica_.Save();
  std::string text = recovery_ ? Problem() : problem;
  if (text.empty() && !saved) text = saved.error().detail;
  return {replica_.self(),
          vouched_,
          controller_.graph().epochs().Latest().number,
          std::move(text),
          needs_snapshot_,
          replica_.head(),
          own_status_.created,
          own_status_.writes + 1};
}

// A host in trouble says so once and falls silent, so that others can see its lease lapse.
void Session::Sync() {
  constexpr size_t kHostsPerBeat = 16;
  const MemberId self = replica_.self();
  SyncSteps steps{.asked = BootNow(), .problem = Trouble()};
  Transaction sync;
  if (!NeedsJoin() && (steps.problem.empty() || steps.problem != reported_trouble_)) {
    const Status status = NextStatus(steps.problem);
    steps.writes_status = true;
    sync.IfChangedAt(keys_.Host(self), own_status_.changed);
    sync.then.Put(keys_.Host(self), replica_.signer().Sign("status", Encode(status)));
    sync.otherwise.Get(keys_.Host(self));
  }
  steps.log = ReadLog(sync.then);
  steps.inbox = sync.then.Take(keys_.Inbox(self), EndOf(keys_.Inbox(self)));
  steps.letters = SendLetters(sync.then);
  if (steps.asked >= next_scan_ || steps.asked >= controller_.graph().lease() || NeedsJoin()) {
    steps.hosts = sync.then.Get(keys_.Hosts(), EndOf(keys_.Hosts()));
    next_scan_ = steps.asked + beat() * (1 + replica_.ledger().members.size() / kHostsPerBeat);
  }
  next_sync_ = steps.asked + beat();
  Run(sync, [this, steps](const Outcome& outcome) { OnSync(outcome, steps); });
}

void Session::OnSync(const Outcome& outcome, const SyncSteps& steps) {
  if (!outcome.succeeded) {  // A reply was lost, etcd was restored, or this daemon is new.
    own_status_ = outcome.One(0);
    peers_.ForgetRevisions();
    current_ = false;
    return Scan();
  }
  NoteSent(steps.letters);
  if (steps.writes_status) {
    reported_trouble_ = steps.problem;
    if (own_status_.writes++ == 0) {
      own_status_.created = outcome.revision;
      next_sync_ = 0;
    }
    own_status_.changed = outcome.revision;
    replica_.NoteRenewal(outcome.revision);
  }
  peers_.NoteRevision(outcome.revision, BootNow(), 2 * lease());
  Absorb(outcome, steps.log);
  OnLetters(outcome.All(steps.inbox));
  if (!current_) {
    if (steps.hosts) next_scan_ = 0;
    started_ = started_ || !log_trouble_.empty();
    return;
  }
  if (steps.hosts) {
    OnScan(outcome, steps);
    if (watched_ < keys_.Log(std::exchange(should_watch_, replica_.head().position)))
      etcd_.RestartWatches();
  }
  if (!own_trouble_.empty() || controller_.graph().lease() <= BootNow()) CatchUp();
  if (NeedsJoin()) return;
  join_trouble_.clear();
  if (Trouble() != reported_trouble_ || (Trouble().empty() && !steps.writes_status)) next_sync_ = 0;
  if (steps.writes_status && own_trouble_.empty()) Renew(steps.asked);
  started_ = started_ || steps.writes_status;
}

void Session::Renew(BootTime asked) {
  if (controller_.graph().lease() <= BootNow()) {
    if (!ComeBack(asked)) {
      next_scan_ = 0;
      next_sync_ = std::min(next_sync_, BootNow() + beat() / 4);
      return;
    }
    leased_since_ = BootNow();
  }
  recovery_.reset();
  controller_.ExtendLease(asked + lease());
}

// Whether it now holds nothing from another host that could have been revoked during the lapse.
bool Session::ComeBack(BootTime asked) {
  const BootTime now = BootNow();
  LapseRecovery& recovery = recovery_ && !recovery_->IsOutdated(replica_, now)
                                ? *recovery_
                                : recovery_.emplace(lease(), now);
  recovery.NoteStatus(asked);
  const LapseRecovery::Verdict verdict =
      recovery.Evaluate(replica_, peers_, applier_.Givers(), now);
  if (verdict.needs_challenge) SendChallenge();
  if (!verdict.awaited.empty()) {
    unvouched_ = ListNames(NamesOf(replica_.ledger(), verdict.awaited));
    return false;
  }
  if (const Result<> dropped = applier_.DropImportsOf(verdict.silent); !dropped) {
    own_trouble_ = dropped.error().detail;
    return false;
  }
  for (const std::string& host : NamesOf(replica_.ledger(), verdict.silent)) {
    spdlog::warn("there is no word from {} after a lapse, so what came from it has ended", host);
    controller_.Report(
        "fleet",
        {{"change", "giver_silent"}, {"host", host}, {"position", replica_.head().position}});
  }
  return true;
}

void Session::SendChallenge() {
  if (!recovery_ || std::exchange(calling_roll_, true)) return;
  Proposal call{.plan = []() -> Result<std::optional<Body>> { return Inquiry(); }, .urgent = true};
  call.done = [this, began = recovery_->began()](const Result<>& appended) {
    calling_roll_ = false;
    const Member* own = replica_.own_entry();
    if (!appended || own == nullptr || !recovery_ || recovery_->began() != began) return;
    if (const std::optional<Mark> mark = replica_.MarkAt(own->wrote_at))
      recovery_->NoteChallenge(*mark, BootNow());
  };
  Propose(std::move(call));
}

void Session::OnScan(const Outcome& outcome, const SyncSteps& steps) {
  Peers::Statuses statuses;
  for (const Entry& entry : outcome.All(steps.hosts.value_or(0))) {
    MemberId member = 0;
    std::from_chars(entry.key.data() + keys_.Hosts().size(), entry.key.data() + entry.key.size(),
                    member, 16);
    if (entry.key != keys_.Host(member)) continue;
    auto& [changed, status] = statuses[member];
    changed = entry.changed;
    const Result<Status> read =
        Decode<Status>(replica_.signer().Verify("status", entry.value).value_or(""));
    if (!read || read->member != member || read->writes != entry.writes ||
        (read->writes > 1 && read->created != entry.created)) {
      continue;
    }
    status = *read;
    if (read->needs_snapshot && changed > helped_at_ && !upload_) {
      StartUpload(helped_at_ = outcome.revision, std::nullopt);
    }
  }
  // The replica may be past the log as this transaction saw it.
  const auto head = Decode<Mark>(
      replica_.signer().Verify("head", outcome.One(steps.log.head).value).value_or(""));
  peers_.NoteScan(replica_, statuses, head ? head->position : 0, steps.asked, BootNow());
  ++scans_;
  scanned_at_ = outcome.revision;
  strays_.merge(next_strays_);
  next_strays_.clear();
  for (const auto& [id, status] : statuses) strays_.insert(id);
  strays_.erase(replica_.self());
  for (const auto& [id, member] : replica_.ledger().members) {
    if (id != replica_.self() && !statuses.contains(id)) unmarked_.insert(id);
    next_strays_.insert(id);
    strays_.erase(id);
  }
}

// The record that ends a membership deletes its keys, but a write that was on its way can bring
// them back, and so can a restore. If the log has moved since the scan, one may have joined again.
void Session::SweepStrays() {
  constexpr size_t kMostAtOnce = 48;  // Each takes two steps, and etcd takes 128.
  Transaction sweep;
  sweep.IfChangedBy(keys_.Head(), scanned_at_);
  std::set<MemberId> swept;
  while (swept.size() < kMostAtOnce && !strays_.empty()) {
    const MemberId id = *swept.insert(strays_.extract(strays_.begin())).position;
    sweep.then.Delete(keys_.Host(id));
    sweep.then.Delete(keys_.Inbox(id), EndOf(keys_.Inbox(id)));
  }
  Run(sweep, [this, swept](const Outcome& outcome) {
    if (!outcome.succeeded) next_strays_.insert(swept.begin(), swept.end());
  });
}

}  // namespace capfence::fleet
