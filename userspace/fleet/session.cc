#include "fleet/session.h"

#include <spdlog/spdlog.h>

#include <algorithm>

namespace capfence::fleet {
namespace {

constexpr size_t kRecordsPerRead = 64;
constexpr size_t kLargestRecord = size_t{1400} << 10;  // etcd takes 1.5 MiB in a request.

}  // namespace

Session::Session(const FleetOptions& options, FleetService& controller, Replica& replica,
                 Applier& applier, Etcd& etcd, Hooks hooks)
    : options_(options),
      controller_(controller),
      replica_(replica),
      applier_(applier),
      etcd_(etcd),
      hooks_(std::move(hooks)),
      keys_{options.prefix} {
  etcd_.Watch(keys_.Log(), std::bind_front(&Session::OnLog, this));
  etcd_.Watch(keys_.Inbox(replica_.self()), [this](const std::vector<Entry>& entries) {
    if (entries.empty()) next_sync_ = 0;
    OnLetters(entries);
    hooks_.wake();
  });
  CatchUp();
}

void Session::Step() {
  if (busy_) return;
  ExpireProposals();
  const BootTime now = BootNow();
  if (now < rest_until_) return;
  const bool had_its_turn = std::exchange(just_sent_, false);
  if (must_reload_) return Reload();
  if (current_) ContinueUpload();
  if (had_its_turn && current_) AppendNext();
  if (busy_) return;
  if (now >= next_sync_) return Sync();
  if (!outbox_.empty()) return Post();
  if (IsRepairing()) return ContinueRepair();
  if (!current_) return;
  AppendNext();
  if (!busy_ && NeedsJoin()) TryJoin();
  if (!busy_ && !strays_.empty()) SweepStrays();
}

void Session::Run(const Transaction& transaction, std::function<void(const Outcome&)> then,
                  int timeouts) {
  constexpr BootTime kRest = 20'000'000;
  busy_ = true;
  const std::string text = transaction.Text();
  const bool is_large = text.size() > 4 * kSmallBytes;
  Etcd::Reply done = [this, is_large, then = std::move(then)](const Result<Outcome>& outcome) {
    busy_ = false;
    if (outcome) {
      if (std::exchange(failures_in_a_row_, 0) != 0)
        spdlog::info("etcd at {} answers", etcd_.url());
      link_error_.clear();
      then(*outcome);
    } else {
      ++failures_;
      link_error_ = outcome.error().detail;
      if (++failures_in_a_row_ <= options_.urls.size()) spdlog::warn("{}", link_error_);
      started_ = started_ || failures_in_a_row_ >= options_.urls.size();
      rest_until_ = BootNow() + std::min(failures_in_a_row_ * kRest, beat() / 2);
      current_ = false;
      next_sync_ = 0;
      // A restore breaks the connection, and may take back a renewal that no scan has seen.
      if (!is_large) {
        peers_.ForgetRevisions();
        next_scan_ = 0;
      }
    }
    hooks_.wake();
  };
  is_large ? etcd_.RunInParallel(text, std::move(done))
           : etcd_.Run(text, std::move(done), timeouts);
}

void Session::Note(std::string_view what) {
  controller_.Report("fleet",
                     {{"change", std::string(what)}, {"position", replica_.head().position}});
}

std::string Session::Problem() const {
  for (const std::string* text : {&link_error_, &log_trouble_, &join_trouble_, &own_trouble_}) {
    if (!text->empty()) return *text;
  }
  return recovery_ ? "back in touch, and waiting to hear from " + unvouched_ : "";
}

Session::LogSteps Session::ReadLog(Steps& steps) const {
  const Position from = replica_.head().position;
  const size_t most =
      failures_in_a_row_ == 0 ? kRecordsPerRead : 1;  // Large ones may be the cause.
  return {steps.Get(keys_.Head()), steps.Get(keys_.Log(from + 1), EndOf(keys_.Log()), most), from,
          most};
}

// The watch may have taken the replica further while the question was on its way.
void Session::Absorb(const Outcome& outcome, const LogSteps& steps) {
  Ingest(outcome.All(steps.records));
  const Entry& entry = outcome.One(steps.head);
  const std::optional<std::string_view> text = replica_.signer().Verify("head", entry.value);
  Result<Mark> head = Mark();
  if (text) {
    head = Decode<Mark>(*text);
  } else if (entry.changed != 0) {
    head = Fail(Code::kForged,
                "{} in etcd was not written with this fleet key: check --fleet-key and "
                "--etcd-prefix. Only if every host says this, delete it",
                keys_.Head());
  }
  current_ = head && head->position >= steps.from && replica_.Includes(*head);
  if (current_) {
    log_trouble_.clear();
    needs_snapshot_ = false;
    if (IsRepairing()) upload_.reset();
  } else if (!head) {
    log_trouble_ = head.error().detail;
  } else if (head->position < replica_.head().position) {
    log_trouble_ = fmt::format("etcd's log has gone back to position {}; restoring it to {}",
                               head->position, replica_.head().position);
    if (!IsRepairing()) StartUpload(outcome.revision, entry.changed);
  } else if (replica_.head().position >= steps.from + steps.most) {
    next_sync_ = 0;
  } else {
    must_reload_ = true;
  }
}

void Session::OnLog(const std::vector<Entry>& entries) {
  Ingest(entries);
  watched_ = entries.empty() ? keys_.Log(replica_.head().position) : entries.back().key;
  if (entries.empty() || watched_ > keys_.Log(replica_.head().position)) next_sync_ = 0;
  hooks_.wake();
}

void Session::Ingest(const std::vector<Entry>& entries) {
  std::vector<Record> news;
  for (const Entry& entry : entries) {
    if (entry.key != keys_.Log(replica_.head().position + 1)) continue;
    Result<std::optional<Record>> record = replica_.Take(entry.value);
    if (record && record->has_value()) news.push_back(*std::move(*record));
  }
  if (!news.empty()) React(news);
}

void Session::React(const std::vector<Record>& news) {
  const MemberId self = replica_.self();
  std::set<Position> losses;
  std::set<Position> endings;  // Of what it gave. 0 stands for what is live.
  for (const auto& [id, grant] : replica_.ledger().exports) {
    if (grant.holder == self && grant.revoked_at != 0) losses.insert(grant.revoked_at);
    if (grant.giver == self) endings.insert(grant.revoked_at);
  }
  for (const Record& record : news) {
    const bool is_roll = std::holds_alternative<SharedEpoch>(record.body) ||
                         std::holds_alternative<Binding>(record.body);
    if (is_roll) next_sync_ = 0;  // Its status shows its epoch.
    const auto* inquiry = std::get_if<Inquiry>(&record.body);
    const bool calls_it = inquiry != nullptr && inquiry->to == 0 && endings.contains(0);
    // Only a giver's status vouches for an export, or shows that it is a witness of its end.
    if (record.author != self && (calls_it || endings.contains(record.position))) next_sync_ = 0;
    if (record.author != self && (is_roll || losses.contains(record.position))) {
      owed_[record.author] = record.position;
    }
  }
  CatchUp();
  peers_.CheckClaims(replica_);
  for (const Record& record : news) {
    const bool in_touch = own_trouble_.empty() && controller_.graph().lease() > BootNow();
    if (const std::optional<Answer> answer =
            applier_.AnswerTo(record, in_touch ? leased_since_ : kNever)) {
      Send({record.author, record.nonce, replica_.signer().Encrypt(Encode(*answer))});
    }
  }
  for (const Record& record : news) {
    if (record.author == self) Finish(record.nonce, {});
  }
}

void Session::CatchUp() {
  const Result<> done = applier_.CatchUp();
  own_trouble_ = done ? "" : done.error().detail;
  if (!done) return;
  caught_up_ = replica_.head().position;
  committed_ = replica_.MarkAt(applier_.CommittedPosition()).value_or(committed_);
  std::erase_if(owed_, [&](const auto& debt) {
    if (debt.second <= committed_.position) outbox_.push_back({debt.first});
    return debt.second <= committed_.position;
  });
}

BootTime Session::patience() const {
  BootTime longest = lease();
  for (const auto& [id, member] : replica_.ledger().members) {
    longest = std::max(longest, member.lease_ms * 1'000'000);
  }
  return 3 * longest;
}

void Session::Propose(Proposal proposal) {
  proposal.deadline = BootNow() + 3 * lease();
  const auto place =
      proposal.urgent ? std::ranges::find(proposals_, false, &Proposal::urgent) : proposals_.end();
  proposals_.insert(place, std::move(proposal));
  hooks_.wake();
}

void Session::Finish(uint64_t nonce, const Result<>& result) {
  const auto found = std::ranges::find(proposals_, nonce, &Proposal::nonce);
  if (found == proposals_.end()) return;
  const Done<> done = std::move(found->done);
  proposals_.erase(found);
  done(result);
}

void Session::ExpireProposals() {
  while (!proposals_.empty()) {
    const Proposal& oldest = *std::ranges::min_element(proposals_, {}, &Proposal::deadline);
    if (oldest.deadline > BootNow()) return;
    const bool sent = oldest.sent;
    const std::string problem = Problem();
    Finish(oldest.nonce,
           Fail(sent ? Code::kUnconfirmed : Code::kLeaseLapsed, "the change {} the fleet's log: {}",
                sent ? "may or may not have reached" : "did not reach",
                problem.empty() ? "other hosts kept it busy" : problem));
  }
}

bool Session::NeedsJoin() const {
  const Member* own = replica_.own_entry();
  return own == nullptr || own->name != options_.host_name ||
         own->lease_ms * 1'000'000 != lease() || replica_.lost_history();
}

void Session::TryJoin() {
  const MemberId rival = MemberNamed(replica_.ledger(), options_.host_name);
  const Member* own = replica_.own_entry();
  // If its last status was written from this very folder, it was this host before a reboot.
  const Peers::Peer& peer = peers_.Of(rival);
  const bool is_gone =
      peer.lapsed || (peer.changed != 0 && peer.changed == replica_.earlier_renewal());
  join_trouble_.clear();
  if (rival != 0 && rival != replica_.self() && !is_gone) {
    join_trouble_ = fmt::format("another daemon has the host name {}, until its lease lapses",
                                options_.host_name);
  } else if (own != nullptr && own->lease_ms * 1'000'000 > lease() &&
             controller_.graph().lease() > BootNow()) {
    join_trouble_ = "waiting for its earlier, longer lease to end";
  }
  if (!join_trouble_.empty()) {
    started_ = true;
    return;
  }
  std::ignore = Append(RandomNumber(),
                       Join{options_.host_name, lease() / 1'000'000, replica_.lost_history()});
}

// A member that only waits to state a shorter lease can revoke meanwhile.
void Session::AppendNext() {
  while (!busy_ && !proposals_.empty() &&
         (proposals_.front().urgent ? can_revoke() : is_member())) {
    const uint64_t nonce = proposals_.front().nonce;
    Result<std::optional<Body>> planned = proposals_.front().plan();
    if (!planned) {
      Finish(nonce, Failure(planned.error()));
    } else if (std::optional<Body>& body = *planned; !body) {
      Finish(nonce, {});
    } else if (const Result<> sent = Append(nonce, std::move(*body)); !sent) {
      Finish(nonce, sent);
    } else {
      proposals_.front().sent = true;
    }
  }
}

Result<> Session::Append(uint64_t nonce, Body body) {
  const Signer& signer = replica_.signer();
  const auto* join = std::get_if<Join>(&body);
  const auto* removal = std::get_if<Removal>(&body);
  const bool joins = join != nullptr;
  MemberId ousted = joins ? MemberNamed(replica_.ledger(), join->name) : 0;
  if (removal != nullptr) ousted = removal->member;
  if (ousted == replica_.self()) ousted = 0;
  if (const auto* offer = std::get_if<Offer>(&body))
    CF_TRY(replica_.NotePendingOffer(offer->grant));
  const Mark head = replica_.head();
  const Entry entry{keys_.Log(head.position + 1), replica_.SignNextRecord(nonce, std::move(body))};
  if (entry.value.size() > kLargestRecord) {
    return Fail(Code::kLimit, "a record of the fleet's log has at most {} bytes", kLargestRecord);
  }

  Transaction append;
  if (head.position == 0) append.IfChangedAt(keys_.Head(), 0);
  if (head.position != 0) append.IfHolds(keys_.Head(), signer.Sign("head", Encode(head)));
  append.then.Put(entry.key, entry.value);
  append.then.Put(keys_.Head(),
                  signer.Sign("head", Encode(Mark{head.position + 1,
                                                  std::string(Signer::MacOf(entry.value))})));
  if (ousted != 0) {
    // It must not have renewed its lease since it was seen to have none.
    append.IfChangedAt(keys_.Host(ousted), peers_.Of(ousted).changed);
    append.then.Delete(keys_.Host(ousted));
    append.then.Delete(keys_.Inbox(ousted), EndOf(keys_.Inbox(ousted)));
  }
  const LogSteps steps = ReadLog(append.otherwise);
  Run(append, [this, entry, steps, joins, ousted](const Outcome& outcome) {
    if (joins || ousted != 0) Scan();
    if (!outcome.succeeded) {
      Absorb(outcome, steps);
      current_ = current_ && ousted == 0;
      return;
    }
    Ingest({entry});
    if ((steps.from + 1) % options_.records_per_snapshot == 0) {
      StartUpload(outcome.revision, std::nullopt);
    }
  });
  return {};
}

}  // namespace capfence::fleet
