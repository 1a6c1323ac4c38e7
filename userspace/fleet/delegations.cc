// The part of Fleet that gives a capability to a sandbox of another host. This host checks the
// token, and that one its own sandbox, with the code that a delegation on one host runs.
#include "base/encoding.h"
#include "base/paths.h"
#include "fleet/fleet.h"
#include "policy/place_algebra.h"

namespace capfence::fleet {

struct Fleet::RemoteDelegation {
  std::string token;
  Receiver to;
  Done<std::string> done;
  Offer offer;
  BootTime expires = kNever;  // The parent, on this host's clock.
  bool read_clock = false;
  bool offered = false;
  CapabilityId earlier = 0;  // What the same request has made already.
};

Result<> Fleet::Prepare(RemoteDelegation& remote, const Delegation& delegation) const {
  CF_ASSIGN(const AuthenticToken token, controller_.Authenticate(remote.token));
  const Capability& parent = *token.capability;
  const Sandbox& giver = graph_.HolderOf(parent);
  CF_TRY(CheckDelegable(graph_, parent, BootNow()));
  CF_TRY(CheckLease());
  Offer& offer = remote.offer;
  CF_ASSIGN(offer.grant.holder, FindHost(remote.to.host));
  if (HasPaths(parent.scopes.allow) && controller_.HasOwnMounts(giver)) {
    return Fail(Code::kPathDiffers,
                "sandbox {} has mounts of its own, so its paths mean nothing on another host",
                giver.name);
  }
  CF_ASSIGN(const auto allow, ParseScopes(parent.cls, delegation.scopes, Use::kAllow, FollowLink));
  CF_ASSIGN(const auto exclude,
            ParseScopes(parent.cls, delegation.terms.except, Use::kExclude, FollowLink));
  offer.grant.giver = replica_.self();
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

void Fleet::Delegate(const std::string& token, const Receiver& to, const Delegation& delegation,
                     const std::string& request, const Done<std::string>& done) {
  const auto remote = std::make_shared<RemoteDelegation>(RemoteDelegation{token, to, done});
  remote->offer.grant.request = request;
  if (const Result<> ready = Prepare(*remote, delegation); !ready) {
    return Conclude(*remote, Failure(ready.error()));
  }
  std::erase_if(clocks_,
                [&](const auto& clock) { return !ledger().members.contains(clock.first); });
  const auto known = clocks_.find(remote->offer.grant.holder);
  if (remote->expires != kNever || known == clocks_.end()) return ReadClock(remote);
  remote->offer.after = known->second;
  SendOffer(remote);
}

// The holder's host reads its clock before this one hears of it, so the child ends no later than
// the parent, and no two clocks need agree on the date.
void Fleet::ReadClock(const std::shared_ptr<RemoteDelegation>& remote) {
  const Inquiry inquiry{remote->offer.grant.holder, remote->to.sandbox};
  remote->read_clock = true;
  AskOne(
      inquiry.to, [inquiry]() -> Plan { return inquiry; },
      [this, remote](const Result<Answer>& answer) {
        if (!answer) return Conclude(*remote, answer);
        Offer& offer = remote->offer;
        offer.after = clocks_[offer.grant.holder] = answer->clock;
        if (remote->expires != kNever) {
          offer.parent_expires =
              answer->clock + remote->expires - std::min(remote->expires, BootNow());
        }
        SendOffer(remote);
      });
}

// At the head of the log, so that a revocation either refuses it or comes after it and covers it.
Fleet::Plan Fleet::PlanOffer(RemoteDelegation& remote) const {
  Export& grant = remote.offer.grant;
  for (const auto& [id, other] : ledger().exports) {
    if (grant.request.empty()) break;
    if (other.request == grant.request && other.holder == grant.holder && other.revoked_at == 0) {
      return Inquiry{grant.holder, "", remote.earlier = id};
    }
  }
  CF_ASSIGN(const AuthenticToken token, controller_.Authenticate(remote.token));
  CF_TRY(CheckDelegable(graph_, *token.capability, BootNow()));
  grant.ancestors = LineageOf(graph_, *token.capability);
  if (token.capability->leased()) {
    const CapabilityId import = grant.ancestors.back();
    if (!IsLive(ledger(), import))
      return Fail(Code::kRevoked, "{} was revoked", FormatCapabilityId(import));
    std::ranges::copy(ledger().exports.at(import).ancestors, std::back_inserter(grant.ancestors));
  }
  if (!ledger().members.contains(grant.holder)) {
    return Fail(Code::kHostUnreachable, "host {} has restarted or left", remote.to.host);
  }
  if (ledger().exports.size() >= kMostExports) {
    return Fail(Code::kLimit, "there are already {} delegations between hosts", kMostExports);
  }
  remote.offered = true;
  return remote.offer;
}

void Fleet::SendOffer(const std::shared_ptr<RemoteDelegation>& remote) {
  remote->offer.grant.id = std::max<CapabilityId>(RandomNumber(), 1);
  remote->offered = false;
  const auto answered = [this, remote](const Result<Answer>& answer) {
    const Code code = answer ? Code::kSystem : answer.error().code;
    if (remote->earlier != 0 && code == Code::kNotFound) {
      return Conclude(*remote, Fail(Code::kHostUnreachable, "the earlier attempt did not arrive"));
    }
    if (answer || !remote->offered) return Conclude(*remote, answer);
    const bool unanswered = code == Code::kHostUnreachable || code == Code::kUnconfirmed;
    const bool refused_there = std::ranges::count(answer.error().facts, "host", &Fact::name) != 0;
    if (refused_there && !unanswered) return Conclude(*remote, answer);
    Withdraw(remote, answer.error());
  };
  AskOne(remote->offer.grant.holder, [this, remote] { return PlanOffer(*remote); }, answered);
}

// The offer may still be taken up, or have been. Or its reading of the clock was from before a
// lapse.
void Fleet::Withdraw(const std::shared_ptr<RemoteDelegation>& remote, const Error& cause) {
  Revoke({remote->offer.grant.id}, [this, remote, cause](const Result<AffectedHosts>& gone) {
    if (gone && cause.code == Code::kHostUnreachable && !remote->read_clock)
      return ReadClock(remote);
    if (gone && cause.code != Code::kUnconfirmed) return Conclude(*remote, Failure(cause));
    Conclude(*remote,
             MakeFailure(gone ? Code::kHostUnreachable : Code::kUnconfirmed,
                         fmt::format("the delegation {} made: {}",
                                     gone ? "was not" : "may or may not have been", cause.detail),
                         {{"host", remote->to.host}}));
  });
}

void Fleet::Conclude(const RemoteDelegation& remote, const Result<Answer>& answer) {
  const Result<AuthenticToken> token = controller_.Authenticate(remote.token);
  const Offer& offer = remote.offer;
  if (!answer) {
    controller_.ReportRefusal(answer.error(), token ? &*token : nullptr);
    return remote.done(Failure(answer.error()));
  }
  if (remote.earlier == 0) {
    std::vector<Fact> facts = {{"capability", FormatCapabilityId(offer.grant.id)},
                               {"parent", FormatCapabilityId(offer.grant.ancestors.front())},
                               {"class", offer.cls},
                               {"host", remote.to.host},
                               {"to", remote.to.sandbox},
                               {"token_epoch", offer.token_epoch}};
    if (token) Extend(facts, FactsOf(graph_.HolderOf(*token->capability)));
    controller_.Report("export", std::move(facts));
  }
  remote.done(answer->view);
}

void Fleet::Remint(const std::string& token, const Receiver& to, const Done<Reminted>& done) {
  const auto find = [&]() -> Result<MemberId> {
    CF_TRY(controller_.Authenticate(token));
    CF_TRY(CheckLease());
    return FindHost(to.host);
  };
  const Result<MemberId> member = find();
  if (!member) return done(Failure(member.error()));
  const auto remint = [this, token, to](const Answer& answer) -> Result<Reminted> {
    CF_ASSIGN(const AuthenticToken old, controller_.Authenticate(token));
    CF_TRY(graph_.epochs().Find(answer.epoch));
    const Sandbox receiver{
        .name = to.host + ":" + to.sandbox, .group = answer.group, .epoch = answer.epoch};
    CF_TRY(CheckRemintable(graph_, old, receiver, BootNow()));
    std::vector<Fact> facts = FactsOf(receiver);
    Extend(facts, {{"capability", FormatCapabilityId(old.capability->id)},
                   {"token_epoch", old.epoch},
                   {"host", to.host}});
    controller_.Report("remint", std::move(facts));
    return Reminted{old.capability->id, receiver,
                    std::ranges::count(answer.ungated, capfence::NameOf(old.capability->cls)) != 0};
  };
  const Inquiry inquiry{*member, to.sandbox};
  AskOne(
      *member, [inquiry]() -> Plan { return inquiry; },
      [remint, done](const Result<Answer>& answer) { done(answer.and_then(remint)); });
}

}  // namespace capfence::fleet
