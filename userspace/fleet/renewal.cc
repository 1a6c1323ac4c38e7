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

// A host in trouble says so once and falls silent, so that others can see its lease lapse.
void Session::Sync() {
  constexpr size_t kHostsPerBeat = 16;
  const MemberId self = replica_.self();
  SyncSteps steps{.asked = BootNow(), .problem = Trouble()};
  Transaction sync;
  if (!NeedsJoin() && (steps.problem.empty() || steps.problem != reported_trouble_)) {
    const Status status{self,
                        committed_,
                        controller_.graph().epochs().Latest().number,
                        back_since_ ? Problem() : steps.problem,
                        needs_snapshot_,
                        replica_.head(),
                        own_status_.created,
                        own_status_.writes + 1};
    steps.writes_status = true;
    sync.IfChangedAt(keys_.Host(self), own_status_.changed);
    sync.then.Put(keys_.Host(self), replica_.seal().Close("status", Encode(status)));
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
    back_since_.reset();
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
    back_since_.reset();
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
  if (steps.writes_status && own_trouble_.empty()) Renew(steps.asked, outcome.revision);
  started_ = started_ || steps.writes_status;
}

// Of all that this host has from others, and of its ancestors.
std::set<MemberId> Session::Givers() const {
  const auto& exports = replica_.ledger().exports;
  std::set<MemberId> givers;
  for (const CapabilityId import : controller_.graph().imports()) {
    const auto grant = exports.find(import);
    if (grant == exports.end()) continue;
    givers.insert(grant->second.giver);
    for (const CapabilityId id : grant->second.ancestors) {
      if (const auto above = exports.find(id); above != exports.end())
        givers.insert(above->second.giver);
    }
  }
  givers.erase(replica_.self());
  return givers;
}

// After a lapse, etcd could be showing an old log that lacks a change which has returned. So no
// host's status may show more, and each giver's must be its latest. For one that is silent, its
// last has to do, once the others have had a lease's time to repair the log.
void Session::Renew(BootTime asked, Revision revision) {
  const BootTime now = BootNow();
  if (controller_.graph().lease() <= now) {
    const std::pair<Revision, BootTime> since = back_since_.value_or(std::pair(revision, now));
    std::vector<std::string> unvouched;
    const std::set<MemberId> givers = Givers();
    for (const auto& [id, member] : replica_.ledger().members) {
      const Peers::Peer& peer = peers_.Of(id);
      const bool is_latest =
          peer.status && peer.status->created != 0 &&
          (peer.changed > since.first || (peer.lapsed && now >= since.second + lease()));
      if ((peer.status && replica_.Lacks(peer.status->seen)) ||
          (givers.contains(id) && !is_latest)) {
        unvouched.push_back(member.name);
      }
    }
    if (!unvouched.empty()) {
      unvouched_ = ListNames(unvouched);
      back_since_ = since;
      next_scan_ = 0;
      next_sync_ = std::min(next_sync_, now + beat() / 4);
      return;
    }
    leased_since_ = now;
  }
  back_since_.reset();
  controller_.ExtendLease(asked + lease());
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
        Decode<Status>(replica_.seal().Open("status", entry.value).value_or(""));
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
  const auto head =
      Decode<Mark>(replica_.seal().Open("head", outcome.One(steps.log.head).value).value_or(""));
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

void Session::Post() {
  Transaction post;
  const size_t letters = SendLetters(post.then);
  Run(post, [this, letters](const Outcome&) { NoteSent(letters); });
}

void Session::NoteSent(size_t letters) {
  just_sent_ = true;
  outbox_.erase(outbox_.begin(), outbox_.begin() + static_cast<ptrdiff_t>(letters));
}

// A large answer goes by itself, since it could keep a status or an acknowledgement out of etcd.
void Session::Send(Letter letter) {
  constexpr size_t kMostFailures = 3;
  if (letter.answer.size() <= kSmallBytes) return outbox_.push_back(std::move(letter));
  Transaction post;
  PutLetter(post.then, letter);
  etcd_.RunAside(post.Text(), [this, letter](const Result<Outcome>& outcome) mutable {
    if (outcome) return;
    if (++letter.failures < kMostFailures) return Send(std::move(letter));
    spdlog::warn("cannot answer {}: {}", NameOf(replica_.ledger(), letter.to),
                 outcome.error().detail);
  });
}

void Session::PutLetter(Steps& steps, const Letter& letter) const {
  if (letter.to == replica_.self() || !replica_.ledger().members.contains(letter.to)) return;
  steps.Put(fmt::format("{}{:016x}-{:016x}", keys_.Inbox(letter.to), replica_.self(), letter.nonce),
            replica_.seal().Close("message", Encode(Message{replica_.self(), committed_,
                                                            letter.nonce, letter.answer})));
}

// They stay in the outbox until etcd has them.
size_t Session::SendLetters(Steps& steps) {
  constexpr size_t kMostSteps = 48;  // Of each kind; etcd takes 128.
  // Only a key that is there has a revision to go by.
  for (size_t i = 0; i < kMostSteps && !unmarked_.empty(); ++i) {
    steps.Put(keys_.Host(unmarked_.extract(unmarked_.begin()).value()), "");
  }
  std::set<std::pair<MemberId, uint64_t>> written;
  size_t count = 0;
  for (size_t bytes = 0; count < std::min(outbox_.size(), kMostSteps) && bytes < kSmallBytes;
       ++count) {
    const Letter& letter = outbox_[count];
    if (written.emplace(letter.to, letter.nonce).second) PutLetter(steps, letter);
    bytes += letter.answer.size();
  }
  return count;
}

void Session::OnLetters(const std::vector<Entry>& entries) {
  for (const Entry& entry : entries) {
    const std::optional<std::string_view> text = replica_.seal().Open("message", entry.value);
    if (!text) continue;
    if (const Result<Message> message = Decode<Message>(*text)) {
      peers_.NoteClaim(replica_, message->from, message->committed);
      if (message->nonce != 0) hooks_.answered(*message);
    }
  }
}

}  // namespace capfence::fleet
