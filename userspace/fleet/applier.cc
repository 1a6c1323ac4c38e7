#include "fleet/applier.h"

#include <algorithm>

#include "base/encoding.h"
#include "store/facts.h"

namespace capfence::fleet {
namespace {

Answer Refusal(const Error& error) {
  return {std::string(TraitsOf(error.code).name), error.detail, EncodeFacts(error.facts)};
}

Result<Import> ImportOf(const Offer& offer, const std::string& host) {
  Import import{
      .giver = {.name = host + ":" + offer.from, .group = offer.from_group},
      .token_epoch = offer.token_epoch,
      .receiver = offer.sandbox,
      .request = {offer.scopes,
                  {.except = offer.except, .delegable = offer.delegable, .id = offer.grant.id},
                  offer.remint}};
  if (offer.ttl_ns != 0) import.request.terms.ttl = std::chrono::nanoseconds(offer.ttl_ns);
  Capability& parent = import.parent;
  CF_ASSIGN(parent.cls, ParseClass(offer.cls));
  CF_ASSIGN(parent.scopes.allow, ParseScopes(parent.cls, offer.parent_scopes, Use::kAllow, {}));
  CF_ASSIGN(parent.scopes.exclude, ParseScopes(parent.cls, offer.parent_except, Use::kExclude, {}));
  if (!TakesScope(parent.cls)) parent.scopes = Everything(parent.cls);
  parent.id = offer.grant.ancestors.at(0);
  parent.expires = offer.parent_expires;
  parent.depth = offer.parent_depth;
  DecodeBase64Url(offer.parent_link).value_or("").copy(parent.link.data(), parent.link.size());
  parent.names_files = offer.names_files;
  parent.origin = Interned(host);
  return import;
}

}  // namespace

Result<> CheckAnswer(const Answer& answer, std::string_view host) {
  if (answer.code.empty()) return {};
  std::vector<Fact> facts = DecodeFacts(answer.facts);
  facts.push_back({"host", std::string(host)});
  return MakeFailure(ParseCode(answer.code).value_or(Code::kSystem),
                     fmt::format("on host {}, {}", host, answer.detail), std::move(facts));
}

bool Applier::CatchUp() {
  const Result<> done = CommitLedger();
  error_ = done ? "" : done.error().detail;
  if (!done) return false;
  caught_up_ = context_.position();
  committed_ = context_.replica.MarkAt(CommittedPosition()).value_or(committed_);
  return true;
}

// Revocations come first, since they work on a full disk and an epoch does not.
Result<> Applier::CommitLedger() {
  CF_TRY(DropImports());
  const Ledger& ledger = context_.ledger();
  const EpochNumber applied = LatestApplied(ledger);
  for (const auto& [number, epoch] : ledger.epochs) {
    const Result<> adopted = Adopt(epoch);
    if (!adopted && number >= applied) {
      return Fail(Code::kSystem, "cannot commit epoch {}: {}", number, adopted.error().detail);
    }
  }
  const Epoch& own = graph_.epochs().Latest();
  if (IsShared(own)) return {};
  return Fail(
      Code::kEpochNotLater,
      "this host's epoch {} is not the fleet's, whose latest is {}: `policy apply` here sets "
      "one for all",
      own.number, LatestEpoch(ledger));
}

Result<> Applier::DropImports() {
  std::vector<CapabilityId> ended;
  const BootTime now = BootNow();
  for (const CapabilityId id : graph_.imports()) {
    if (!IsLive(context_.ledger(), id) && !graph_.capabilities().at(id).expired(now)) {
      ended.push_back(id);
    }
  }
  if (!ended.empty()) CF_TRY(context_.controller.RevokeImports(ended));
  return {};
}

Result<> Applier::Adopt(const SharedEpoch& epoch) {
  constexpr size_t kCommitsKept = 64;
  const Epochs& epochs = graph_.epochs();
  if (!epochs.all().contains(epoch.number)) {
    Epoch own = FromSharedText(epoch.text);
    own.number = epoch.number;
    own.published_at = epoch.published_at;
    CF_ASSIGN(const Change change,
              context_.controller.AdoptEpoch(std::move(own), epoch.applied, epoch.host));
    commits_[epoch.number] = {change.fence, change.sandboxes.size()};
    if (commits_.size() > kCommitsKept) commits_.erase(commits_.begin());
  }
  if (epochs.At(epoch.number).text != FromSharedText(epoch.text).text) {
    return Fail(Code::kEpochNotLater,
                "this host has another of that number: `policy apply` sets one for all");
  }
  if (epoch.bound_at != 0 && !epochs.WasBound(epoch.number) && !IsDeferred(epoch.number)) {
    CF_TRY(context_.controller.MarkBound(epoch.number));
  }
  return {};
}

bool Applier::IsDeferred(EpochNumber number) const {
  return deferred_.contains(number) && context_.HoldsLease();
}

Position Applier::CommittedPosition() const {
  const Ledger& ledger = context_.ledger();
  Position committed = ledger.head.position;
  for (const EpochNumber number : deferred_) {
    const auto epoch = ledger.epochs.find(number);
    if (epoch != ledger.epochs.end() && epoch->second.bound_at != 0 &&
        !graph_.epochs().WasBound(number)) {
      committed = std::min(committed, epoch->second.bound_at - 1);
    }
  }
  return committed;
}

bool Applier::IsShared(const Epoch& epoch) const {
  const Ledger& ledger = context_.ledger();
  const auto shared = ledger.epochs.find(epoch.number);
  if (shared != ledger.epochs.end()) return FromSharedText(shared->second.text).text == epoch.text;
  return epoch.number == 1 && ledger.epochs.size() < kEpochsKept;
}

std::pair<Fence, size_t> Applier::CommitOf(EpochNumber number) const {
  const auto commit = commits_.find(number);
  return commit != commits_.end() ? commit->second : std::pair(graph_.fence(), size_t{0});
}

std::optional<Answer> Applier::AnswerTo(const Record& record, BootTime in_touch_since) {
  const MemberId self = context_.self();
  const auto* offer = std::get_if<Offer>(&record.body);
  const auto* inquiry = std::get_if<Inquiry>(&record.body);
  const auto* poll = std::get_if<Poll>(&record.body);
  if (poll != nullptr && record.author != self) {
    const Result<> good = context_.controller.TryPolicy(
        {"the policy", FromSharedText(poll->text).text},
        {.apply = poll->apply, .force = poll->force}, poll->keep_filters);
    return good ? Answer() : Refusal(good.error());
  }
  const MemberId asked = offer != nullptr     ? offer->grant.holder
                         : inquiry != nullptr ? inquiry->to
                                              : 0;
  if (asked != self) return std::nullopt;
  // An offer from before a lapse may have been revoked during it, and then put back into etcd.
  if ((offer != nullptr ? offer->after : BootNow()) < in_touch_since) {
    return Refusal({Code::kHostUnreachable, "the lease has lapsed"});
  }
  const Result<Answer> answer = offer != nullptr ? Accept(*offer) : AnswerInquiry(*inquiry);
  return answer ? *answer : Refusal(answer.error());
}

Result<Answer> Applier::Accept(const Offer& offer) {
  const Ledger& ledger = context_.ledger();
  if (!IsLive(ledger, offer.grant.id)) {
    return Fail(Code::kRevoked, "the capability was revoked before it arrived");
  }
  CF_TRY(context_.replica.Save());
  CF_ASSIGN(const Import import, ImportOf(offer, NameOf(ledger, offer.grant.giver)));
  CF_TRY(context_.controller.Receive(import));
  return AnswerInquiry({.capability = offer.grant.id});
}

Result<Answer> Applier::AnswerInquiry(const Inquiry& inquiry) const {
  if (inquiry.capability != 0) {
    CF_ASSIGN(const Capability* capability, graph_.FindCapability(inquiry.capability));
    return Answer{.view = describe_(*capability)};
  }
  CF_ASSIGN(const Sandbox* sandbox, graph_.FindSandbox(inquiry.sandbox));
  Answer answer{.epoch = sandbox->epoch, .group = sandbox->group, .clock = BootNow()};
  const EffectivePolicy effective = EffectivePolicyOf(graph_, *sandbox);
  for (const Class cls : kAllClasses) {
    if (effective.PrerequisitesUntil(cls) > answer.clock)
      answer.ungated.emplace_back(capfence::NameOf(cls));
  }
  return answer;
}

// An expiry counts only after `grace`. By then the holder has seen its own copy expire, and no
// record is needed, unless its clock is slow.
bool Applier::HasEnded(const Export& grant, BootTime grace) const {
  const bool held = grant.holder == context_.self();
  if (!held && grant.giver != context_.self()) return false;
  const auto own = graph_.capabilities().find(held ? grant.id : grant.ancestors.at(0));
  return own == graph_.capabilities().end() || own->second.revoked() ||
         own->second.expired(std::max(BootNow(), grace) - grace);
}

Ids Applier::EndedHere() const {
  Ids ids;
  for (const auto& [id, grant] : context_.ledger().exports) {
    if (HasEnded(grant, 0)) ids.insert(id);
  }
  return ids;
}

bool Applier::HasUnloggedRevocation() const {
  const BootTime grace = context_.sync_interval();
  return std::ranges::any_of(context_.ledger().exports, [&](const auto& entry) {
    const Export& grant = entry.second;
    return grant.giver == context_.self() && grant.revoked_at == 0 && HasEnded(grant, grace);
  });
}

Members Applier::Givers() const {
  Members givers;
  const BootTime now = BootNow();
  for (const CapabilityId id : graph_.imports()) {
    if (!graph_.capabilities().at(id).expired(now)) givers.merge(GiversOf(context_.ledger(), id));
  }
  givers.erase(context_.self());
  return givers;
}

bool Applier::DropImportsOf(const Members& givers) {
  std::vector<CapabilityId> ended;
  for (const CapabilityId id : graph_.imports()) {
    if (std::ranges::any_of(GiversOf(context_.ledger(), id),
                            [&](MemberId giver) { return givers.contains(giver); })) {
      ended.push_back(id);
    }
  }
  if (ended.empty()) return true;
  const Result<Change> revoked = context_.controller.RevokeImports(ended);
  if (!revoked) error_ = revoked.error().detail;
  return revoked.has_value();
}

// A holder forgets an export that ended on its own host. After a revocation the giver forgets it,
// so that its holders don't compete for the log.
std::optional<Body> Applier::PlanCleanup(bool forget) const {
  constexpr size_t kMostIds = 4096;
  const Ledger& ledger = context_.ledger();
  const MemberId self = context_.self();
  Ending ending;
  for (const auto& [id, grant] : ledger.exports) {
    if (ending.revoked.size() + ending.forgotten.size() == kMostIds) break;
    if (grant.revoked_at == 0) {
      if (HasEnded(grant, context_.sync_interval()))
        (grant.holder == self ? ending.forgotten : ending.revoked).push_back(id);
    } else if (grant.giver == self
                   ? context_.peers.IsPast(grant.holder, grant.revoked_at)
                   : grant.holder == self && !ledger.members.contains(grant.giver) &&
                         HasEnded(grant, 0)) {
      if (forget) ending.forgotten.push_back(id);
    }
  }
  if (ending.revoked.empty() && ending.forgotten.empty()) return std::nullopt;
  return ending;
}

}  // namespace capfence::fleet
