// The part of SharedLog that appends: the proposals, and the record that makes this host a member.
#include <algorithm>

#include "fleet/shared_log.h"

namespace capfence::fleet {

void SharedLog::Propose(Proposal proposal) {
  proposal.deadline = BootNow() + 3 * context_.lease();
  const auto place =
      proposal.urgent ? std::ranges::find(proposals_, false, &Proposal::urgent) : proposals_.end();
  proposals_.insert(place, std::move(proposal));
  context_.wake();
}

void SharedLog::FinishProposal(uint64_t nonce, const Result<>& result) {
  const auto found = std::ranges::find(proposals_, nonce, &Proposal::nonce);
  if (found == proposals_.end()) return;
  const Done<> done = std::move(found->done);
  proposals_.erase(found);
  done(result);
}

void SharedLog::ExpireProposals(const std::function<std::string()>& problem) {
  while (!proposals_.empty()) {
    const Proposal& oldest = *std::ranges::min_element(proposals_, {}, &Proposal::deadline);
    if (oldest.deadline > BootNow()) return;
    const bool sent = oldest.sent;
    const std::string cause = problem();
    FinishProposal(oldest.nonce, Fail(sent ? Code::kUnconfirmed : Code::kLeaseLapsed,
                                      "the change {} the fleet's log: {}",
                                      sent ? "may or may not have reached" : "did not reach",
                                      cause.empty() ? "other hosts kept it busy" : cause));
  }
}

void SharedLog::AppendNextProposal() {
  while (!link_.is_busy() && !proposals_.empty()) {
    const Proposal& next = proposals_.front();
    if (next.urgent ? !context_.CanRevoke() : context_.NeedsJoin()) return;
    const uint64_t nonce = next.nonce;
    Plan planned = next.plan();
    if (!planned) {
      FinishProposal(nonce, Failure(planned.error()));
    } else if (std::optional<Body>& body = *planned; !body) {
      FinishProposal(nonce, {});
    } else if (const Result<> sent = Append(nonce, std::move(*body)); !sent) {
      FinishProposal(nonce, sent);
    } else {
      proposals_.front().sent = true;
    }
  }
}

void SharedLog::TryJoin() {
  join_error_ = WhyNotJoin();
  if (!join_error_.empty()) return;
  std::ignore =
      Append(RandomNumber(), Join{context_.options.host_name, context_.lease() / 1'000'000,
                                  context_.replica.lost_history()});
}

std::string SharedLog::WhyNotJoin() const {
  const std::string& name = context_.options.host_name;
  const MemberId namesake = MemberNamed(context_.ledger(), name);
  const Peers::Peer& peer = context_.peers.Of(namesake);
  // If this host's fleet.db has the revision of its last status, it was this host before a reboot.
  const bool is_gone =
      peer.lapsed || (peer.changed != 0 && peer.changed == context_.replica.earlier_renewal());
  if (namesake != 0 && namesake != context_.self() && !is_gone)
    return fmt::format("another daemon has the host name {}, until its lease lapses", name);
  const Member* own = context_.replica.own_entry();
  if (own != nullptr && own->lease_ms * 1'000'000 > context_.lease() && context_.HoldsLease())
    return "waiting for its earlier, longer lease to end";
  return "";
}

// 0 if the record removes no other host.
MemberId SharedLog::MemberRemovedBy(const Body& body) const {
  MemberId member = 0;
  if (const auto* join = std::get_if<Join>(&body))
    member = MemberNamed(context_.ledger(), join->name);
  if (const auto* removal = std::get_if<Removal>(&body)) member = removal->member;
  return member == context_.self() ? 0 : member;
}

// If the head has moved, the transaction reads the new records instead, and the proposal stays.
Result<> SharedLog::Append(uint64_t nonce, Body body) {
  constexpr size_t kLargestRecord = size_t{1400} << 10;  // etcd takes 1.5 MiB in a request.
  const Keys& keys = context_.keys;
  Replica& replica = context_.replica;
  const MemberId removed = MemberRemovedBy(body);
  const bool changes_members = removed != 0 || std::holds_alternative<Join>(body);
  if (const auto* offer = std::get_if<Offer>(&body)) CF_TRY(replica.NotePendingOffer(offer->grant));
  const Position position = context_.position() + 1;
  const Entry entry{keys.Log(position), replica.SignNextRecord(nonce, std::move(body))};
  if (entry.value.size() > kLargestRecord) {
    return Fail(Code::kLimit, "a record of the fleet's log has at most {} bytes", kLargestRecord);
  }

  Transaction append;
  if (position == 1) append.IfChangedAt(keys.Head(), 0);
  if (position != 1) append.IfHolds(keys.Head(), context_.Sign("head", replica.head()));
  append.then.Put(entry.key, entry.value);
  append.then.Put(keys.Head(),
                  context_.Sign("head", Mark{position, std::string(Signer::MacOf(entry.value))}));
  if (removed != 0) {
    // It must not have renewed its lease since it was seen to have none.
    append.IfChangedAt(keys.Host(removed), context_.peers.Of(removed).changed);
    append.then.Delete(keys.Host(removed));
    append.then.Delete(keys.Inbox(removed), EndOf(keys.Inbox(removed)));
  }
  const Read read = AddRead(append.otherwise);
  link_.Run(append, [=, this](const Outcome& outcome) {
    if (changes_members) context_.ScanNow();
    if (!outcome.succeeded) {
      OnRead(outcome, read);
      if (removed != 0) MarkNotCurrent();  // The next attempt has to wait for the scan.
      return;
    }
    Ingest({entry});
    if (position % context_.options.records_per_snapshot == 0) uploader_.Start(outcome.revision);
  });
  return {};
}

}  // namespace capfence::fleet
