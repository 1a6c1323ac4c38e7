#include "controller/controller.h"

#include <algorithm>

#include "base/deadline.h"
#include "base/paths.h"
#include "controller/host/base_profile.h"
#include "controller/host/protected_paths.h"
#include "controller/host/same_files.h"
#include "graph/keys.h"
#include "kernel/probe.h"
#include "kernel/tasks.h"
#include "policy/filter.h"
#include "policy/parser.h"

namespace capfence {
namespace {

Failure NotBeneath(const Sandbox& caller) {
  return Fail(Code::kNotHolder, "the receiver is not a sandbox beneath {}", caller.name);
}

// We touch no file for an agent. As root we could read links that it may not, and a file system
// that hangs would hold up every other request.
LinkFollower FollowerFor(Caller caller) {
  return caller == nullptr ? FollowLinkInTime : LinkFollower();
}

}  // namespace

Result<Change> Controller::Commit(Change change, Caller caller) {
  const BootTime start = BootNow();
  if (caller != nullptr) change.facts.push_back({"caller", caller->name});
  if (gate_) CF_TRY(gate_(change));
  const std::vector<SandboxId> touched = graph_.Touched(change);
  if (store_.IsDetached()) CF_TRY(KeepFiles());
  CF_TRY(StoreWaiting());
  CF_TRY(reporter_.CheckRoom(change));
  CF_TRY(MakeRoom(change, touched.size()));
  if (make_receipt_) change.idempotency = make_receipt_(change);
  ReportLaunches();
  feed_.Move();  // Keeps the log close to the order of the fence.
  Checkpoint("reserved");
  CF_TRY(store_.Record(change));
  Checkpoint("recorded");

  // Nothing below can fail. After a crash, the next start finishes it from the store.
  const Fence planned = change.fence;
  graph_.Apply(change);
  if (change.added_key) keys_.Add(change.added_key->id, change.added_key->secret);
  if (change.retired_key) keys_.Remove(*change.retired_key);
  mirror_.Stage(graph_, change, touched);
  PutInForce(change, touched);
  Checkpoint("committed");
  reporter_.ReportCommit(change, BootNow() - start);
  Checkpoint("reported");

  const bool only_gives = !change.minted.empty() && !change.first_binding;
  if (!only_gives && HaveTasks(touched))
    change.paused = sweeper_.Sweep({touched.begin(), touched.end()}, change.fence);
  sweeper_.Review();
  ReportPauses();
  if (make_receipt_ && (change.fence != planned || !change.paused.empty()))
    KeepIdempotencyRecord(make_receipt_(change));
  return change;
}

// A restriction that overtook the commit came first, and may have ended what that gives. The
// request is then refused like any other: it leaves no sandbox, and its Idempotency-Key is unused.
Result<Change> Controller::RefuseIfEnded(Change made, Caller caller) {
  const auto ended = std::ranges::find_if(made.minted, [&](const Capability& given) {
    return graph_.capabilities().at(given.id).revoked();
  });
  if (ended == made.minted.end()) return made;
  const Fence ended_at = graph_.capabilities().at(ended->id).revoked_at;
  make_receipt_ = nullptr;
  if (made.idempotency)
    StoreSoon([this, key = made.idempotency->key] { return store_.DropIdempotencyRecord(key); });
  for (const Sandbox& created : made.sandboxes) {
    const Sandbox* live = graph_.LiveSandbox(created.id);
    if (live != nullptr) CF_TRY(CommitDestroy({live}, caller));
  }
  return Fail(Code::kRevoked, "it was revoked at fence {}, while it was being given", ended_at);
}

bool Controller::AwaitsEnforcement(const Sandbox& sandbox) const {
  return Observe(mirror_.AccountOf(sandbox.id).wake_by) > BootNow() &&
         Observe(CountersOf(sandbox).tasks) > 0;
}

Result<> Controller::ProveEnforcement() const { return capfence::ProveEnforcement(programs_); }

// Dead capabilities are kept only so that a denial can name them, which must not hold up a grant.
Result<> Controller::MakeRoom(const Change& change, size_t touched) {
  constexpr size_t kFewestKept = 8;
  if (mirror_.Reserve(graph_, change, touched)) return {};
  ForgetEmptySandboxes();
  Result<> room = mirror_.Reserve(graph_, change, touched);
  for (size_t kept = kDeadKept; !room && kept > kFewestKept && change.revoked.empty();) {
    Forget({}, graph_.ForgetDeadBeyond(kept /= 2));
    room = mirror_.Reserve(graph_, change, touched);
  }
  return room;
}

std::vector<MapUse> Controller::UseOfMaps() const {
  std::vector<MapUse> use = mirror_.Use();
  const auto size = [&](const char* map) { return MaxEntries(programs_.MapFd(map)).value_or(0); };
  size_t tasks = 0;
  for (const auto& [id, sandbox] : graph_.sandboxes()) tasks += Observe(CountersOf(sandbox).tasks);
  use.push_back({"cf_tags", tasks, size("cf_tags")});
  use.push_back(
      {"cf_denials", feed_.ring().Produced() - feed_.ring().Consumed(), size("cf_denials")});
  return use;
}

Result<Change> Controller::WithIdempotencyRecord(
    IdempotencyRecord receipt, const std::function<std::string(const Change&)>& render,
    const std::function<Result<Change>()>& action) {
  make_receipt_ = [&](const Change& change) {
    receipt.reply = render(change);
    receipt.expires = BootNow() + Store::kIdempotencyLifetime;
    const std::lock_guard lock(graph_.mutex());
    receipt_keys_.Add(receipt.key);
    return receipt;
  };
  Result<Change> change = action();
  make_receipt_ = nullptr;
  return change;
}

Result<Epoch> Controller::ReadPolicy(PolicyFile file) const {
  Epoch epoch{.text = std::move(file.text), .published_at = FormatTime(BootNow())};
  const auto resolve = [&](const std::string& path) {
    Result<std::string> place = FollowLinkInTime(path);
    if (place && *place != path)
      return Result<std::string>(epoch.resolved_paths.emplace(path, *place).first->second);
    return place;
  };
  const ParseOptions options{std::move(file.name), graph_.limits().policy_bytes,
                             graph_.limits().policy_rules, resolve};
  CF_ASSIGN(epoch.policy, ParsePolicy(epoch.text, options));
  return epoch;
}

Result<const std::string*> Controller::FilterOf(const Epoch& epoch) {
  auto known = filters_.find(epoch.policy.syscalls);
  if (known == filters_.end()) {
    constexpr size_t kFiltersKept = 16;
    if (filters_.size() >= kFiltersKept) filters_.clear();
    CF_ASSIGN(std::string filter, CompileFilter(epoch.policy.syscalls));
    known = filters_.emplace(epoch.policy.syscalls, std::move(filter)).first;
  }
  return &known->second;
}

Result<Change> Controller::PublishPolicy(PolicyFile file, const Publication& request,
                                         bool keep_filters) {
  CF_ASSIGN(Epoch epoch, ReadPolicy(std::move(file)));
  CF_TRY(FilterOf(epoch));
  CF_ASSIGN(Change change, PlanPublish(graph_, std::move(epoch), request));
  return CommitMove(std::move(change), keep_filters);
}

Result<Change> Controller::Rebind(const Selection& selection, std::optional<EpochNumber> epoch,
                                  bool keep_filters) {
  CF_ASSIGN(const Selected sandboxes, Select(graph_, selection));
  CF_ASSIGN(Change change, PlanRebind(graph_, sandboxes, epoch));
  return CommitMove(std::move(change), keep_filters);
}

Result<FiltersInUse> Controller::ListFilters() const {
  CF_ASSIGN(const auto tasks, Tasks());
  FiltersInUse filters;
  for (const TaggedTask& task : tasks) filters[task.sandbox].insert(task.filter_epoch);
  return filters;
}

Result<> Controller::CheckMove(const Change& change) const {
  if (!MayOutdateFilters(graph_, change)) return {};
  CF_ASSIGN(const FiltersInUse filters, ListFilters());
  return CheckFilters(graph_, change, filters);
}

// A launcher may hold an old filter and not have entered yet. Raising launch_epoch before the tasks
// are listed sends it back for a new one.
Result<Change> Controller::CommitMove(Change change, bool keep_filters) {
  std::map<EpochNumber, bool> shortens;
  std::vector<std::pair<__u64*, EpochNumber>> raised;
  for (const Sandbox& sandbox : change.sandboxes) {
    __u64& gate = CountersOf(sandbox).launch_epoch;
    const auto [known, is_new] = shortens.try_emplace(graph_.sandboxes().at(sandbox.id).epoch);
    if (is_new) {
      known->second = !Dropped(graph_.epochs().SyscallsOf(known->first),
                               EpochAfter(graph_, change, sandbox).policy.syscalls)
                           .empty();
    }
    if (!known->second) continue;
    const std::lock_guard lock(graph_.mutex());  // A destroy shuts the gate for good.
    if (gate == kNever) continue;
    raised.emplace_back(&gate, gate);
    Publish(gate, sandbox.epoch);
  }
  const Result<> checked = keep_filters ? Result<>() : CheckMove(change);
  Result<Change> committed = checked.and_then([&] { return Commit(std::move(change)); });
  if (!committed) {
    for (const auto& [gate, before] : raised) {
      const std::lock_guard lock(graph_.mutex());
      if (*gate != kNever) Publish(*gate, before);
    }
  }
  return committed;
}

Result<Change> Controller::Create(NewSandbox request, const Extras& extras) {
  ForgetDeadCapabilities();
  if (request.parent != nullptr) ForgetEmptySandboxes();
  if (request.parent != nullptr && extras.private_net) {
    return Fail(Code::kForbidden,
                "only the operator can make a private network; a child shares its parent's");
  }
  const SandboxId id = graph_.next_sandbox_id();
  Result<Change> committed = CommitCreate(request, extras);
  if (committed) return RefuseIfEnded(std::move(*committed), request.parent);
  scratch_.Remove(request.scratch);
  if (extras.private_net) networks_.Remove(id);
  if (request.resources.any()) cgroups_.Remove(id);
  return committed;
}

Result<Change> Controller::CommitCreate(NewSandbox& request, const Extras& extras) {
  const Caller parent = request.parent;
  request.terms.resolve = FollowerFor(parent);
  if (extras.base && parent != nullptr) {
    request.base = BaseFrom(graph_, *parent, BootNow());
  } else if (extras.base) {
    CF_ASSIGN(request.base,
              WithDeadline("find the files of base",
                           []() -> Result<std::vector<Grant>> { return BaseProfile(); }));
  }
  for (const Scope& path : extras.read_only) {
    CF_TRY(AddResolved(path, Use::kExclude, request.terms.resolve, request.read_only));
  }
  // What a child gets is cut from its parent's, which has these exceptions already.
  if (parent == nullptr && !extras.trees.empty()) {
    CF_ASSIGN(const ProtectedPaths found,
              WithDeadline("search the trees of read_write for repositories",
                           [trees = extras.trees] { return FindProtectedPaths(trees); }));
    request.read_only.insert(request.read_only.end(), found.paths.begin(), found.paths.end());
    request.unsearched = found.unsearched;
    request.read_only_names = found.names;
  }
  if (extras.scratch) CF_TRY(scratch_.Provide(request, extras.owner));
  if (extras.private_net) {
    CF_ASSIGN(request.network, networks_.Make(graph_.next_sandbox_id()));
  }
  CF_ASSIGN(Change change, PlanCreate(graph_, request, BootNow()));
  const SandboxId id = change.sandboxes.front().id;
  if (request.resources.any()) CF_TRY(cgroups_.Make(id, request.resources));
  if (request.ends_with) CF_TRY(lifetimes_.Watch(id, *request.ends_with));
  Result<Change> committed = Commit(std::move(change), parent);
  if (!committed) lifetimes_.Unwatch(id);
  return committed;
}

Result<Change> Controller::Destroy(const Selection& selection, Caller caller) {
  CF_ASSIGN(const Selected sandboxes, Select(graph_, selection, caller));
  CF_ASSIGN(Change change, CommitDestroy(sandboxes, caller));
  KillDoomed();
  next_kill_ = 0;
  return change;
}

Result<Change> Controller::CommitDestroy(const Selected& sandboxes, Caller caller) {
  CF_ASSIGN(Change change, Commit(PlanDestroy(graph_, sandboxes), caller));
  CleanUpAfter(change);
  return change;
}

void Controller::CleanUpAfter(const Change& destroy) {
  for (const Sandbox& sandbox : destroy.sandboxes) {
    lifetimes_.Unwatch(sandbox.id);
    doomed_.insert(sandbox.id);
    if (sandbox.network != 0) networks_.Remove(sandbox.id);
  }
  next_kill_ = 0;
  for (const Sandbox& sandbox : destroy.sandboxes) RemoveScratch(sandbox);
  const auto is_awaited = [](const Sandbox& one) {
    return one.parent == 0 && !one.scratch.empty();
  };
  if (std::ranges::any_of(destroy.sandboxes, is_awaited)) {
    scratch_.AwaitRemovals(std::chrono::milliseconds(20));
  }
}

Result<Change> Controller::SetSuspended(const Selection& selection, bool suspended) {
  CF_ASSIGN(const Selected sandboxes, Select(graph_, selection));
  CF_ASSIGN(Change change, PlanSuspension(graph_, sandboxes, suspended));
  return Commit(std::move(change));
}

Result<Change> Controller::Mint(std::string_view holder, Class cls,
                                const std::vector<std::string>& scopes, Terms terms) {
  ForgetDeadCapabilities();
  terms.resolve = FollowLinkInTime;
  CF_ASSIGN(const Sandbox* sandbox, graph_.FindSandbox(holder));
  CF_ASSIGN(Change change, PlanMint(graph_, *sandbox, cls, scopes, terms, BootNow()));
  CF_ASSIGN(Change made, Commit(std::move(change)));
  return RefuseIfEnded(std::move(made), nullptr);
}

Result<Change> Controller::Delegate(std::string_view token, std::string_view receiver,
                                    Delegation request, Caller caller) {
  ForgetDeadCapabilities();
  if (caller != nullptr) ForgetEmptySandboxes();
  request.terms.resolve = FollowerFor(caller);
  const Result<const Sandbox*> sandbox = FindSandbox(graph_, caller, receiver);
  const Result<AuthenticToken> presented = AuthenticateToken(graph_, keys_, token, caller);
  Result<Change> change = presented.and_then([&](const AuthenticToken& parent) -> Result<Change> {
    if (caller != nullptr && sandbox.value_or(caller) == caller) return NotBeneath(*caller);
    if (!sandbox) return Failure(sandbox.error());
    CF_ASSIGN(Change plan, PlanDelegate(graph_, parent, **sandbox, request, BootNow()));
    CF_TRY(CheckSameFiles(*this, graph_.HolderOf(*parent.capability), **sandbox,
                          plan.minted.front().scopes));
    if (caller != nullptr) CF_TRY(CheckFamilyRoom(graph_, *caller, plan.minted));
    CF_ASSIGN(Change made, Commit(std::move(plan), caller));
    return RefuseIfEnded(std::move(made), caller);
  });
  if (!change) {
    ReportRefusal(change.error(), sandbox.value_or(nullptr), presented ? &*presented : nullptr,
                  caller);
  }
  return change;
}

// Not the detail, which can quote a request, in which a token may be out of place.
void Controller::ReportRefusal(const Error& error, const Sandbox* receiver,
                               const AuthenticToken* token, Caller caller) {
  std::vector<Fact> facts = {{"code", std::string(TraitsOf(error.code).name)}};
  if (receiver != nullptr) Extend(facts, FactsOf(*receiver));
  if (token != nullptr) {
    Extend(facts, {{"capability", FormatCapabilityId(token->capability->id)},
                   {"class", std::string(NameOf(token->capability->cls))},
                   {"token_epoch", token->epoch}});
  }
  Extend(facts, error.facts);
  reporter_.Report("delegation_refused", std::move(facts), caller);
}

Result<Change> Controller::Revoke(CapabilityId id, Caller caller) {
  CF_ASSIGN(const Capability* capability, FindCapability(graph_, caller, id));
  CF_TRY(CheckRevocable(graph_, caller, *capability));
  return Commit(PlanRevoke(graph_, *capability), caller);
}

Result<Change> Controller::RotateKey() { return Commit(PlanRotation(graph_, keys_)); }

Result<Change> Controller::RetireKey(uint64_t id) {
  CF_ASSIGN(Change change, PlanRetirement(graph_, keys_, id));
  return Commit(std::move(change));
}

Result<AuthenticToken> Controller::Remint(std::string_view token, std::string_view receiver,
                                          Caller caller) {
  CF_ASSIGN(const AuthenticToken old, AuthenticateToken(graph_, keys_, token, caller));
  const Result<const Sandbox*> found = FindSandbox(graph_, caller, receiver);
  if (!found && caller != nullptr) return NotBeneath(*caller);
  CF_ASSIGN(const Sandbox* sandbox, found);
  CF_TRY(CheckRemintable(graph_, old, *sandbox, BootNow()));
  std::vector<Fact> facts = FactsOf(*sandbox);
  Extend(facts,
         {{"capability", FormatCapabilityId(old.capability->id)}, {"token_epoch", old.epoch}});
  reporter_.Report("remint", std::move(facts), caller);
  return AuthenticToken{old.capability, sandbox->epoch};
}

Result<Launch> Controller::MakeLaunchPlan(const Sandbox& sandbox) {
  CF_ASSIGN(const std::string* filter, FilterOf(graph_.epochs().At(sandbox.epoch)));
  constexpr size_t kLaunchesPerSweep = 256;
  if (++launches_since_sweep_ == kLaunchesPerSweep) {
    launches_since_sweep_ = 0;
    SweepHandovers(programs_, graph_.sandboxes());
  }
  const Sandbox& root = RootOf(graph_, sandbox);
  return Launch{{pins_.dir(), sandbox.id, mirror_.SlotOf(sandbox.id), sandbox.epoch},
                *filter,
                sandbox.scratch,
                root.network != 0 ? networks_.PathOf(root.id) : ""};
}

Result<Launch> Controller::PrepareLaunch(std::string_view name, int launcher_pid, Caller caller,
                                         const std::optional<std::string>& enforce_at) {
  CF_ASSIGN(const Selected selected, Select(graph_, {{std::string(name)}}, caller));
  const Sandbox& sandbox = *selected.front();
  if (caller != nullptr && caller->suspended) {
    return Fail(Code::kSuspended, "sandbox {} is suspended", caller->name);
  }
  if (caller != nullptr && enforce_at)
    return Fail(Code::kForbidden, "only the operator can put off enforcement");
  if (caller == nullptr && !enforce_at) CF_TRY(CheckSameFiles(*this, sandbox, launcher_pid));
  if (caller == nullptr) CF_TRY(KeepPins());
  CF_ASSIGN(Launch launch, MakeLaunchPlan(sandbox));
  if (enforce_at) {
    CF_ASSIGN(launch.filter, CompileJailerFilter(graph_.epochs().SyscallsOf(sandbox.epoch)));
  }
  if (caller == nullptr) CF_TRY(ApplyLimits(sandbox, launcher_pid));
  ReportLaunches();
  const Launches::Launched expected{static_cast<uint32_t>(launcher_pid),
                                    {sandbox.id, caller != nullptr ? caller->id : 0},
                                    enforce_at};
  if (!launches_.Expect(expected)) ReportLaunch(expected);
  return launch;
}

Result<> Controller::ApplyLimits(const Sandbox& sandbox, int pid) const {
  const Sandbox& root = RootOf(graph_, sandbox);
  if (!root.resources.any()) return {};
  CF_TRY(cgroups_.Make(root.id, root.resources));
  return cgroups_.Join(root.id, pid);
}

void Controller::ReportLaunch(const Launches::Launched& launch) {
  const auto known = [&](SandboxId id) {
    const auto found = graph_.sandboxes().find(id);
    return found != graph_.sandboxes().end() ? &found->second : nullptr;
  };
  const Sandbox* sandbox = known(launch.ticket.sandbox_id);
  if (sandbox == nullptr) return;
  std::vector<Fact> facts = FactsOf(*sandbox);
  facts.push_back({"pid", launch.pid});
  if (launch.enforce_at) facts.push_back({"enforce_at", *launch.enforce_at});
  reporter_.Report("launch", std::move(facts), known(launch.ticket.caller_id));
}

}  // namespace capfence
