// The part of Fleet that publishes epochs, and clears the way for their first bindings.
#include <algorithm>

#include "fleet/fleet.h"
#include "fleet/policy_text.h"

namespace capfence::fleet {

// A host whose own epoch is ahead of the fleet's has no lease, and mends that by publishing.
void Fleet::Publish(const PolicyFile& file, const Publication& publication, bool keep_filters,
                    const std::string& request, const Done<PublishedEpoch>& done) {
  if (const SharedEpoch* earlier = FindRequest(request)) return AwaitEpoch(earlier->number, done);
  const auto check = [&]() -> Result<Epoch> {
    if (!session_.is_linked() || !session_.is_member()) CF_TRY(CheckLease());
    CF_TRY(ChooseNumber(std::max(LatestEpoch(ledger()), graph_.epochs().Latest().number),
                        publication));
    CF_TRY(controller_.TryPolicy(file, publication, keep_filters));
    return controller_.ReadPolicy(file);
  };
  const Result<Epoch> epoch = check();
  if (!epoch) return done(Failure(epoch.error()));
  if (!NeedsPoll(*epoch, publication, keep_filters))
    return AppendEpoch(*epoch, publication, request, done);
  const Poll poll{SharedText(*epoch), publication.apply, publication.force, keep_filters};
  Ask(
      0, [poll]() -> Plan { return poll; },
      [=, this](const Result<Answers>& answers) {
        if (!answers)
          return done(MakeFailure(Code::kHostUnreachable,
                                  "nothing was published, since " + answers.error().detail,
                                  answers.error().facts));
        for (const auto& [member, answer] : *answers) {
          const Result<> good = CheckAnswer(answer, NameOf(ledger(), member));
          if (!good) return done(Failure(good.error()));
        }
        AppendEpoch(*epoch, publication, request, done);
      });
}

// Only a host itself knows what its sandboxes would lose, and which filters they have loaded.
bool Fleet::NeedsPoll(const Epoch& epoch, const Publication& publication, bool keep_filters) const {
  if (ledger().members.size() < 2) return false;
  // A host of an earlier release may not know such a call, and could not adopt the epoch.
  const auto is_new = [](const std::string& call) {
    return !BuiltInSyscalls().contains(call) && IsRecentSyscall(KnownSyscalls().at(call));
  };
  if (std::ranges::any_of(epoch.policy.syscalls, is_new) || SharedText(epoch) != epoch.text)
    return true;
  if (!publication.apply) return !publication.force;
  const auto is_dropped = [&](const std::string& call) {
    return !epoch.policy.syscalls.contains(call);
  };
  return !keep_filters && (std::ranges::any_of(graph_.epochs().SyscallsOf(1), is_dropped) ||
                           std::ranges::any_of(graph_.epochs().BoundSyscalls(), is_dropped,
                                               [](const auto& call) { return call.first; }));
}

const SharedEpoch* Fleet::FindRequest(const std::string& request) const {
  if (request.empty()) return nullptr;
  const std::string oldest = FormatTime(BootNow() - Store::kIdempotencyLifetime);
  for (const auto& [number, epoch] : ledger().epochs) {
    if (epoch.request == request && epoch.published_at > oldest) return &epoch;
  }
  return nullptr;
}

void Fleet::AppendEpoch(const Epoch& epoch, const Publication& publication,
                        const std::string& request, const Done<PublishedEpoch>& done) {
  const auto shared = std::make_shared<SharedEpoch>(
      SharedEpoch{0, SharedText(epoch), epoch.published_at, name(), publication.apply, request});
  const auto plan = [this, shared, publication]() -> Plan {
    if (const SharedEpoch* earlier = FindRequest(shared->request)) {
      shared->number = earlier->number;
      return std::nullopt;
    }
    if (!publication.apply && ledger().epochs.size() >= kMostEpochs) {
      return Fail(Code::kLimit, "the fleet's log has {} epochs: `policy apply` cuts them down",
                  kMostEpochs);
    }
    CF_ASSIGN(shared->number,
              ChooseNumber(std::max(LatestEpoch(ledger()), graph_.epochs().Latest().number),
                           publication));
    return *shared;
  };
  session_.Propose({plan, [this, shared, done](const Result<>& appended) {
                      appended ? AwaitEpoch(shared->number, done) : done(Failure(appended.error()));
                    }});
}

void Fleet::AwaitEpoch(EpochNumber number, const Done<PublishedEpoch>& done) {
  const auto place = [this, number] {
    const auto epoch = ledger().epochs.find(number);
    if (epoch != ledger().epochs.end()) return epoch->second.position;
    return number < LatestApplied(ledger()) ? ledger().epochs.begin()->second.position : kNever;
  };
  const auto pending = [this, place] {
    Members behind = Behind(place());
    if (session_.caught_up() < place()) behind.insert(replica_.self());
    return behind;
  };
  Await(pending, session_.patience(), [this, number, place, done](Result<> reached) {
    if (!reached) {
      Error& error = reached.error();
      error.detail = fmt::format("epoch {} is in the fleet's log, but {}", number, error.detail);
      error.facts.push_back({"epoch", number});
      return done(Failure(error));
    }
    std::map<MemberId, Position> needed;
    for (const auto& [id, member] : ledger().members) needed[id] = place();
    const auto [fence, moved] = applier_.CommitOf(number);
    done(PublishedEpoch{number, fence, moved, SpreadOf(needed)});
  });
}

// The first host brings its policy with it.
void Fleet::ShareFirstEpoch() {
  const auto is_due = [this] {
    return ledger().epochs.empty() && ledger().members.size() == 1 &&
           graph_.epochs().Latest().number > 1;
  };
  if (!is_due()) return;
  tidying_ = true;
  const auto plan = [this, is_due]() -> Plan {
    if (!is_due()) return std::nullopt;
    const Epoch& epoch = graph_.epochs().Latest();
    return SharedEpoch{epoch.number, SharedText(epoch), epoch.published_at, name(),
                       graph_.epochs().WasBound(epoch.number) || graph_.live_sandbox_count() == 0};
  };
  session_.Propose({plan, [this](const Result<>&) {
                      tidying_ = false;
                      session_.Scan();
                    }});
}

Result<> Fleet::CheckBinding(EpochNumber number) {
  if (!applier_.IsShared(graph_.epochs().At(number))) {
    return Fail(Code::kNotFound, "the fleet does not have this host's epoch {}; its latest is {}",
                number, LatestEpoch(ledger()));
  }
  if (number == 1 || ledger().epochs.at(number).applied || cleared_.contains(number)) return {};
  CF_TRY(CheckLease());
  return MakeFailure(Code::kUnconfirmed,
                     fmt::format("other hosts have yet to mark what epoch {} makes stale", number),
                     {{"binding", number}});
}

std::optional<EpochNumber> Fleet::AwaitedBinding(const Error& error) {
  if (error.code != Code::kUnconfirmed || error.facts.empty() || error.facts[0].name != "binding") {
    return std::nullopt;
  }
  return std::get<uint64_t>(error.facts[0].value);
}

// `done` makes the commit that binds.
void Fleet::Bind(EpochNumber number, const Done<>& done) {
  const auto bound_at = [this, number] {
    const auto epoch = ledger().epochs.find(number);
    return epoch != ledger().epochs.end() ? epoch->second.bound_at : 0;
  };
  const auto is_first = std::make_shared<bool>(false);
  const auto resume = [this, number, is_first] {
    if (!std::exchange(*is_first, false)) return;
    applier_.ResumeBinding(number);
    session_.CatchUp();
    session_.Scan();
  };
  const auto finish = [this, number, resume, done](Result<> result) {
    if (result) cleared_.insert(number);
    if (!result) {
      result.error().detail =
          fmt::format("no sandbox was bound to epoch {}, since {}", number, result.error().detail);
    }
    done(result);
    resume();
  };
  const auto plan = [this, number, bound_at, is_first, resume]() -> Plan {
    if (bound_at() != 0) {
      resume();
      return std::nullopt;
    }
    *is_first = true;
    applier_.DeferBinding(number);
    return Binding{number};
  };
  session_.Propose({plan, [this, bound_at, is_first, finish](const Result<>& appended) {
                      if (!appended) return finish(appended);
                      Await([this, bound_at] { return Behind(bound_at()); }, session_.patience(),
                            finish, !*is_first);
                    }});
}

}  // namespace capfence::fleet
