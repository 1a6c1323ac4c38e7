#include "fleet/delegations.h"

#include "base/encoding.h"
#include "base/paths.h"
#include "policy/scope_set.h"

namespace capfence::fleet {

struct Delegations::RemoteDelegation {
  std::string token;
  Receiver to;
  Done<std::string> done;
  Offer offer;
  BootTime expires = kNever;  // When the parent does, on this host's clock.
  bool read_clock = false;
  bool offered = false;
  CapabilityId earlier = 0;  // What an earlier attempt of the same request has made.
};

Result<> Delegations::Prepare(RemoteDelegation& remote, const Delegation& delegation) const {
  CF_ASSIGN(const AuthenticToken token, context_.controller.Authenticate(remote.token));
  const Capability& parent = *token.capability;
  const Sandbox& giver = context_.graph().HolderOf(parent);
  CF_TRY(CheckDelegable(context_.graph(), parent, BootNow()));
  CF_TRY(session_.CheckLease());
  Offer& offer = remote.offer;
  CF_ASSIGN(offer.grant.holder, context_.FindHost(remote.to.host));
  if (HasPaths(parent.scopes.allow) && context_.controller.HasOwnMounts(giver)) {
    return Fail(Code::kPathDiffers,
                "sandbox {} has mounts of its own, so its paths mean nothing on another host",
                giver.name);
  }
  CF_ASSIGN(const auto allow, ParseScopes(parent.cls, delegation.scopes, Use::kAllow, FollowLink));
  CF_ASSIGN(const auto exclude,
            ParseScopes(parent.cls, delegation.terms.except, Use::kExclude, FollowLink));
  offer.grant.giver = context_.self();
  offer.sandbox = remote.to.sandbox;
  offer.from = giver.name;
  offer.from_group = giver.group;
  offer.token_epoch = token.epoch;
  offer.remint = delegation.remint;
  offer.cls = capfence::NameOf(parent.cls);
  offer.parent_scopes = FormatScopes(parent.scopes.allow);
  offer.parent_except = FormatScopes(parent.scopes.exclude);
  offer.parent_depth = parent.depth;
  offer.parent_link = EncodeBase64Url(BytesOf(parent.link));
  offer.names_files = parent.names_files;
  offer.scopes = FormatScopes(allow);
  offer.except = FormatScopes(exclude);
  offer.ttl_ns = delegation.terms.ttl ? delegation.terms.ttl->count() : 0;
  offer.delegable = delegation.terms.delegable;
  remote.expires = parent.expires;
  return {};
}

void Delegations::Delegate(const std::string& token, const Receiver& to,
                           const Delegation& delegation, const std::string& request,
                           const Done<std::string>& done) {
  const auto remote = std::make_shared<RemoteDelegation>(RemoteDelegation{token, to, done});
  remote->offer.grant.request = request;
  if (const Result<> ready = Prepare(*remote, delegation); !ready) {
    return Finish(*remote, Failure(ready.error()));
  }
  std::erase_if(
      clocks_, [&](const auto& clock) { return !context_.ledger().members.contains(clock.first); });
  const auto known = clocks_.find(remote->offer.grant.holder);
  if (remote->expires != kNever || known == clocks_.end()) return ReadClock(remote);
  remote->offer.after = known->second;
  SendOffer(remote);
}

// The holder's host reads its clock before this one hears of it, so the child ends no later than
// the parent, and no two clocks need agree on the date.
void Delegations::ReadClock(const std::shared_ptr<RemoteDelegation>& remote) {
  const Inquiry inquiry{remote->offer.grant.holder, remote->to.sandbox};
  remote->read_clock = true;
  waiter_.AskOne(
      inquiry.to, [inquiry]() -> Plan { return inquiry; },
      [this, remote](const Result<Answer>& answer) {
        if (!answer) return Finish(*remote, answer);
        Offer& offer = remote->offer;
        offer.after = clocks_[offer.grant.holder] = answer->clock;
        if (remote->expires != kNever) {
          offer.parent_expires =
              answer->clock + remote->expires - std::min(remote->expires, BootNow());
        }
        SendOffer(remote);
      });
}

// This runs with the ledger up to date. So a revocation either came first, and the offer is refused
// here, or comes after the offer and covers it.
Plan Delegations::PlanOffer(RemoteDelegation& remote) const {
  Export& grant = remote.offer.grant;
  for (const auto& [id, other] : context_.ledger().exports) {
    if (grant.request.empty()) break;
    if (other.request == grant.request && other.holder == grant.holder && other.revoked_at == 0) {
      return Inquiry{grant.holder, "", remote.earlier = id};
    }
  }
  CF_ASSIGN(const AuthenticToken token, context_.controller.Authenticate(remote.token));
  CF_TRY(CheckDelegable(context_.graph(), *token.capability, BootNow()));
  grant.ancestors = LineageOf(context_.graph(), *token.capability);
  if (token.capability->leased()) {
    const CapabilityId import = grant.ancestors.back();
    if (!IsLive(context_.ledger(), import))
      return Fail(Code::kRevoked, "{} was revoked", FormatCapabilityId(import));
    std::ranges::copy(context_.ledger().exports.at(import).ancestors,
                      std::back_inserter(grant.ancestors));
  }
  if (!context_.ledger().members.contains(grant.holder)) {
    return Fail(Code::kHostUnreachable, "host {} has restarted or left", remote.to.host);
  }
  if (context_.ledger().exports.size() >= kMostExports) {
    return Fail(Code::kLimit, "there are already {} delegations between hosts", kMostExports);
  }
  remote.offered = true;
  return remote.offer;
}

void Delegations::SendOffer(const std::shared_ptr<RemoteDelegation>& remote) {
  remote->offer.grant.id = std::max<CapabilityId>(RandomNumber(), 1);
  remote->offered = false;
  const auto answered = [this, remote](const Result<Answer>& answer) {
    const Code code = answer ? Code::kSystem : answer.error().code;
    if (remote->earlier != 0 && code == Code::kNotFound) {
      return Finish(*remote, Fail(Code::kHostUnreachable, "the earlier attempt did not arrive"));
    }
    if (answer || !remote->offered) return Finish(*remote, answer);
    const bool unanswered = code == Code::kHostUnreachable || code == Code::kUnconfirmed;
    const bool refused_there = std::ranges::count(answer.error().facts, "host", &Fact::name) != 0;
    if (refused_there && !unanswered) return Finish(*remote, answer);
    Withdraw(remote, answer.error());
  };
  waiter_.AskOne(
      remote->offer.grant.holder, [this, remote] { return PlanOffer(*remote); }, answered);
}

// Revokes an offer that the holder may have accepted, or may yet. If it could have been refused for
// a reading of the clock from before a lapse, this then reads the clock and offers again.
void Delegations::Withdraw(const std::shared_ptr<RemoteDelegation>& remote, const Error& cause) {
  revocations_.Revoke(
      {remote->offer.grant.id}, [this, remote, cause](const Result<AffectedHosts>& gone) {
        if (gone && cause.code == Code::kHostUnreachable && !remote->read_clock)
          return ReadClock(remote);
        if (gone && cause.code != Code::kUnconfirmed) return Finish(*remote, Failure(cause));
        Finish(*remote,
               MakeFailure(gone ? Code::kHostUnreachable : Code::kUnconfirmed,
                           fmt::format("the delegation {} made: {}",
                                       gone ? "was not" : "may or may not have been", cause.detail),
                           {{"host", remote->to.host}}));
      });
}

void Delegations::Finish(const RemoteDelegation& remote, const Result<Answer>& answer) const {
  const Result<AuthenticToken> token = context_.controller.Authenticate(remote.token);
  const Offer& offer = remote.offer;
  if (!answer) {
    context_.controller.ReportRefusal(answer.error(), token ? &*token : nullptr);
    return remote.done(Failure(answer.error()));
  }
  if (remote.earlier == 0) {
    std::vector<Fact> facts = {{"capability", FormatCapabilityId(offer.grant.id)},
                               {"parent", FormatCapabilityId(offer.grant.ancestors.front())},
                               {"class", offer.cls},
                               {"host", remote.to.host},
                               {"to", remote.to.sandbox},
                               {"token_epoch", offer.token_epoch}};
    if (token) Extend(facts, FactsOf(context_.graph().HolderOf(*token->capability)));
    context_.controller.Report("export", std::move(facts));
  }
  remote.done(answer->view);
}

void Delegations::Remint(const std::string& token, const Receiver& to, const Done<Reminted>& done) {
  const auto find = [&]() -> Result<MemberId> {
    CF_TRY(context_.controller.Authenticate(token));
    CF_TRY(session_.CheckLease());
    return context_.FindHost(to.host);
  };
  const Result<MemberId> member = find();
  if (!member) return done(Failure(member.error()));
  const auto remint = [this, token, to](const Answer& answer) -> Result<Reminted> {
    CF_ASSIGN(const AuthenticToken old, context_.controller.Authenticate(token));
    CF_TRY(context_.graph().epochs().Find(answer.epoch));
    const Sandbox receiver{
        .name = to.host + ":" + to.sandbox, .group = answer.group, .epoch = answer.epoch};
    CF_TRY(CheckRemintable(context_.graph(), old, receiver, BootNow()));
    std::vector<Fact> facts = FactsOf(receiver);
    Extend(facts, {{"capability", FormatCapabilityId(old.capability->id)},
                   {"token_epoch", old.epoch},
                   {"host", to.host}});
    context_.controller.Report("remint", std::move(facts));
    return Reminted{old.capability->id, receiver,
                    std::ranges::count(answer.ungated, capfence::NameOf(old.capability->cls)) != 0};
  };
  const Inquiry inquiry{*member, to.sandbox};
  waiter_.AskOne(
      *member, [inquiry]() -> Plan { return inquiry; },
      [remint, done](const Result<Answer>& answer) { done(answer.and_then(remint)); });
}

}  // namespace capfence::fleet
