#include "fleet/rolls.h"

#include <algorithm>

namespace capfence::fleet {

Result<EpochNumber> Rolls::NextNumber(const Publication& publication) const {
  return ChooseNumber(
      std::max(LatestEpoch(context_.ledger()), context_.graph().epochs().Latest().number),
      publication);
}

// This needs no lease. A host whose own epoch is ahead of the fleet's gets one only by publishing.
void Rolls::Publish(const PolicyFile& file, const Publication& publication, bool keep_filters,
                    const std::string& request, const Done<PublishedEpoch>& done) {
  if (const SharedEpoch* earlier = FindRequest(request)) return AwaitEpoch(earlier->number, done);
  const auto check = [&]() -> Result<Epoch> {
    if (!session_.is_linked() || context_.NeedsJoin()) CF_TRY(session_.CheckLease());
    CF_TRY(NextNumber(publication));
    CF_TRY(context_.controller.TryPolicy(file, publication, keep_filters));
    return context_.controller.ReadPolicy(file);
  };
  const Result<Epoch> epoch = check();
  if (!epoch) return done(Failure(epoch.error()));
  if (!NeedsPoll(*epoch, publication, keep_filters))
    return AppendEpoch(*epoch, publication, request, done);
  const Poll poll{SharedText(*epoch), publication.apply, publication.force, keep_filters};
  waiter_.Ask(
      0, [poll]() -> Plan { return poll; },
      [=, this](const Result<Waiter::Answers>& answers) {
        if (!answers)
          return done(MakeFailure(Code::kHostUnreachable,
                                  "nothing was published, since " + answers.error().detail,
                                  answers.error().facts));
        for (const auto& [member, answer] : *answers) {
          const Result<> good = CheckAnswer(answer, NameOf(context_.ledger(), member));
          if (!good) return done(Failure(good.error()));
        }
        AppendEpoch(*epoch, publication, request, done);
      });
}

// Only a host itself knows what its sandboxes would lose, and which filters they have loaded.
bool Rolls::NeedsPoll(const Epoch& epoch, const Publication& publication, bool keep_filters) const {
  if (context_.ledger().members.size() < 2) return false;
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
  return !keep_filters &&
         (std::ranges::any_of(context_.graph().epochs().SyscallsOf(1), is_dropped) ||
          std::ranges::any_of(context_.graph().epochs().BoundSyscalls(), is_dropped,
                              [](const auto& call) { return call.first; }));
}

const SharedEpoch* Rolls::FindRequest(const std::string& request) const {
  if (request.empty()) return nullptr;
  const std::string oldest = FormatTime(BootNow() - Store::kIdempotencyLifetime);
  for (const auto& [number, epoch] : context_.ledger().epochs) {
    if (epoch.request == request && epoch.published_at > oldest) return &epoch;
  }
  return nullptr;
}

void Rolls::AppendEpoch(const Epoch& epoch, const Publication& publication,
                        const std::string& request, const Done<PublishedEpoch>& done) {
  const auto shared = std::make_shared<SharedEpoch>(
      SharedEpoch{0, SharedText(epoch), epoch.published_at, context_.options.host_name,
                  publication.apply, request});
  const auto plan = [this, shared, publication]() -> Plan {
    if (const SharedEpoch* earlier = FindRequest(shared->request)) {
      shared->number = earlier->number;
      return std::nullopt;
    }
    if (!publication.apply && context_.ledger().epochs.size() >= kMostEpochs) {
      return Fail(Code::kLimit, "the fleet's log has {} epochs: `policy apply` cuts them down",
                  kMostEpochs);
    }
    CF_ASSIGN(shared->number, NextNumber(publication));
    return *shared;
  };
  session_.Propose({plan, [this, shared, done](const Result<>& appended) {
                      appended ? AwaitEpoch(shared->number, done) : done(Failure(appended.error()));
                    }});
}

void Rolls::AwaitEpoch(EpochNumber number, const Done<PublishedEpoch>& done) {
  const auto position = [this, number] {
    const auto epoch = context_.ledger().epochs.find(number);
    if (epoch != context_.ledger().epochs.end()) return epoch->second.position;
    return number < LatestApplied(context_.ledger())
               ? context_.ledger().epochs.begin()->second.position
               : kNever;
  };
  const auto pending = [this, position] {
    Members behind = waiter_.Behind(position());
    if (applier_.caught_up() < position()) behind.insert(context_.self());
    return behind;
  };
  waiter_.Await(pending, waiter_.Timeout(), [this, number, position, done](Result<> reached) {
    if (!reached) {
      Error& error = reached.error();
      error.detail = fmt::format("epoch {} is in the fleet's log, but {}", number, error.detail);
      error.facts.push_back({"epoch", number});
      return done(Failure(error));
    }
    std::map<MemberId, Position> needed;
    for (const auto& [id, member] : context_.ledger().members) needed[id] = position();
    const auto [fence, moved] = applier_.CommitOf(number);
    done(PublishedEpoch{number, fence, moved, waiter_.Classify(needed)});
  });
}

std::optional<Body> Rolls::PlanFirstEpoch() const {
  const Graph& graph = context_.graph();
  const Epoch& epoch = graph.epochs().Latest();
  if (!context_.ledger().epochs.empty() || context_.ledger().members.size() != 1 ||
      epoch.number == 1)
    return std::nullopt;
  return SharedEpoch{epoch.number, SharedText(epoch), epoch.published_at,
                     context_.options.host_name,
                     graph.epochs().WasBound(epoch.number) || graph.live_sandbox_count() == 0};
}

Result<> Rolls::CheckBinding(EpochNumber number) const {
  if (!applier_.IsShared(context_.graph().epochs().At(number))) {
    return Fail(Code::kNotFound, "the fleet does not have this host's epoch {}; its latest is {}",
                number, LatestEpoch(context_.ledger()));
  }
  if (number == 1 || context_.ledger().epochs.at(number).applied || bindable_.contains(number))
    return {};
  CF_TRY(session_.CheckLease());
  return MakeFailure(Code::kUnconfirmed,
                     fmt::format("other hosts have yet to mark what epoch {} makes stale", number),
                     {{"binding", number}});
}

std::optional<EpochNumber> Rolls::AwaitedBinding(const Error& error) {
  if (error.code != Code::kUnconfirmed || error.facts.empty() || error.facts[0].name != "binding") {
    return std::nullopt;
  }
  return std::get<uint64_t>(error.facts[0].value);
}

void Rolls::Bind(EpochNumber number, const Done<>& done) {
  const auto bound_at = [this, number] {
    const auto epoch = context_.ledger().epochs.find(number);
    return epoch != context_.ledger().epochs.end() ? epoch->second.bound_at : 0;
  };
  const auto is_first = std::make_shared<bool>(false);
  const auto resume = [this, number, is_first] {
    if (!std::exchange(*is_first, false)) return;
    applier_.ResumeBinding(number);
    session_.CatchUp();
    context_.ScanNow();
  };
  const auto finish = [this, number, resume, done](Result<> result) {
    if (result) bindable_.insert(number);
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
                      waiter_.Await([this, bound_at] { return waiter_.Behind(bound_at()); },
                                    waiter_.Timeout(), finish, !*is_first);
                    }});
}

}  // namespace capfence::fleet
