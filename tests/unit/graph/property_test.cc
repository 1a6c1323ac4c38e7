// Random histories against the graph's invariants. Reach is compared object by object.
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "tests/unit/graph/world.h"

namespace capfence {
namespace {

// `objects` has one of every kind that `scopes` and `names` can tell apart.
struct Universe {
  Class cls;
  Texts scopes;
  Texts names;
  std::vector<Scope> objects;
};

Universe Networks(Class cls) {
  Universe universe{cls};
  for (const std::string network :
       {"0.0.0.0/0", "0.0.0.0", "10.0.0.0/30", "10.0.0.2/31", "[::]/0"}) {
    for (const char* ports : {"", ":80", ":80-90"}) universe.scopes.push_back(network + ports);
  }
  for (const std::string address : {"0.0.0.0", "10.0.0.1", "10.0.0.2", "11.0.0.1", "[::1]"}) {
    for (const char* port : {":79", ":80", ":81"}) {
      universe.objects.push_back(Must(ParseScope(cls, address + port, Use::kAllow)));
    }
  }
  return universe;
}

Universe Files() {
  Universe universe{Class::kFsRead, {"/", "/a", "/a/b", "/a/b/c", "/a/k", "/ab"}, {"**/k", "**/b"}};
  for (const std::string place : {"/z", "/a", "/a/b", "/a/b/c", "/a/k", "/ab"}) {
    for (const char* beneath : {"", "/k", "/b", "/k/b"}) {
      universe.objects.emplace_back(PathScope{place + beneath});
    }
  }
  return universe;
}

const std::array<Universe, 3>& Universes() {
  static const std::array kAll = {Networks(Class::kNetConnect), Networks(Class::kNetBind), Files()};
  return kAll;
}

const Universe& UniverseOf(Class cls) {
  for (const Universe& universe : Universes()) {
    if (universe.cls == cls) return universe;
  }
  throw std::logic_error("no universe");
}

const Texts& Policies() {
  static const Texts kAll = {std::string(DefaultPolicyText()),
                             R"(classes."net:connect".allow = ["10.0.0.0/30"]
classes."net:bind".allow = ["0.0.0.0/0"]
classes."fs:read".allow = ["/"])",
                             R"(classes."net:connect".allow = ["0.0.0.0/0", "[::]/0"]
classes."fs:read".allow = ["/a"]
groups.g.classes."net:connect" = { allow = ["0.0.0.0/0"], requires = ["fs:read"] })"};
  return kAll;
}

size_t Below(size_t count) { return *rc::gen::resize(100, rc::gen::inRange<size_t>(0, count)); }

template <typename Items>
const typename Items::value_type& OneOf(const Items& items) {
  return items[Below(items.size())];
}

Texts SomeOf(const Texts& texts, size_t least, size_t most) {
  Texts some(least + Below(most - least + 1));
  for (std::string& text : some) text = OneOf(texts);
  return some;
}

Terms AnyTerms(const Universe& universe) {
  Terms terms{.delegable = Below(10) != 9};
  if (Below(3) == 2) terms.except = SomeOf(universe.scopes, 1, 2);
  if (!universe.names.empty() && Below(4) == 3) terms.except.push_back(OneOf(universe.names));
  if (Below(3) == 2) terms.ttl = std::chrono::seconds(1 + Below(8));
  return terms;
}

class History {
 public:
  History() : world_({.scopes_per_sandbox = 24, .depth = 6}) {}

  void Step() {
    const std::string name(1, static_cast<char>('a' + Below(3)));
    if (!world_.graph.FindSandbox(name)) world_.Create(name, name == "c" ? "g" : "default");
    const auto before = Describe(world_.graph);
    if (const Result<Change> done = Operate(name); done) {
      for (const Capability& capability : done->minted) Remember(capability);
    } else {
      RC_ASSERT(Describe(world_.graph) == before);
    }
    CheckFamilies();
    CheckCounts();
    CheckStaleStaysStale();
  }

 private:
  // Ids are random, so choices go by the order of minting, which a seed can repeat.
  struct Minted {
    Capability capability;  // As it was made. It may be forgotten by now.
    std::string token;
  };

  Result<Change> Operate(const std::string& name) {
    const size_t dice = Below(40);
    if (dice < 8 || minted_.empty()) {
      const Universe& universe = OneOf(Universes());
      const Texts scopes = SomeOf(universe.scopes, 1, 3);
      return world_.TryMint(name, universe.cls, scopes, AnyTerms(universe));
    }
    const Minted& chosen = minted_[minted_.size() - 1 - Below(std::min<size_t>(minted_.size(), 8))];
    if (dice < 30) {
      const Universe& universe = UniverseOf(chosen.capability.cls);
      const bool was_alive = IsAlive(chosen.capability.id);
      Result<Change> done = world_.TryDelegate(
          chosen.token, name, {SomeOf(universe.scopes, 0, 1), AnyTerms(universe), Below(4) != 0});
      RC_ASSERT(was_alive || !done);
      return done;
    }
    if (dice < 32) {
      CF_ASSIGN(const Capability* capability, world_.graph.FindCapability(chosen.capability.id));
      return world_.TryCommit(PlanRevoke(world_.graph, kOperator, *capability));
    }
    if (dice < 34) {
      return world_.TryPublish(OneOf(Policies()), {.apply = dice == 33, .force = Below(2) == 1});
    }
    if (dice == 34) return world_.TryRebind(name, 1 + Below(world_.graph.epochs().Latest().number));
    if (dice == 35) world_.Destroy(name);
    if (dice == 36) world_.Suspend(name, Below(3) == 2);
    if (dice == 37 || dice == 38) world_.now += kSecond * (1 + Below(3));
    if (dice >= 38) Tidy();
    return world_.graph.NewChange(ChangeKind::kResume, kOperator);  // It has nothing in it.
  }

  void Tidy() {
    world_.graph.NoteExpiries(world_.now);
    noted_at_ = world_.now;
    world_.graph.ForgetOldestDead();
    for (const auto& [id, sandbox] : std::map(world_.graph.sandboxes())) {
      if (sandbox.destroyed()) world_.graph.ForgetSandbox(id);
    }
  }

  bool IsAlive(CapabilityId id) const {
    const auto found = world_.graph.FindCapability(id);
    return found && !(*found)->revoked() && !(*found)->expired(world_.now);
  }

  void Remember(const Capability& child) {
    minted_.push_back({child, world_.TokenOf(child.id)});
    if (child.parent == 0) return;
    const Capability& parent = world_.At(child.parent);
    RC_ASSERT(parent.delegable && child.cls == parent.cls && child.expires <= parent.expires);
    for (const Scope& object : UniverseOf(child.cls).objects) {
      RC_ASSERT(!Contains(child.scopes, object) || Contains(parent.scopes, object));
    }
  }

  void CheckFamilies() const {
    for (const auto& [made, token] : minted_) {
      if (!IsAlive(made.id)) {
        RC_ASSERT(!world_.TryVerify(token));
        continue;
      }
      RC_ASSERT(Describe(world_.At(made.id)) == Describe(made));
      RC_ASSERT(made.parent == 0 || IsAlive(made.parent));
      RC_ASSERT(!world_.graph.HolderOf(made).destroyed());
    }
  }

  void CheckCounts() const {
    size_t scopes = 0;
    for (const auto& [id, capability] : world_.graph.capabilities()) {
      if (!capability.revoked() && !capability.expired(noted_at_)) {
        scopes += capability.scope_count();
      }
    }
    RC_ASSERT(world_.graph.live_scopes() == scopes);
  }

  void CheckStaleStaysStale() {
    for (const auto& [number, epoch] : world_.graph.epochs().all()) {
      for (const char* group : {"default", "g"}) {
        const ClassSet stale = world_.graph.epochs().Stale(number, group);
        RC_ASSERT((std::exchange(stale_[{number, group}], stale) & ~stale).none());
      }
    }
  }

  World world_;
  std::vector<Minted> minted_;
  BootTime noted_at_ = 0;
  std::map<std::pair<EpochNumber, std::string>, ClassSet> stale_;
};

RC_GTEST_PROP(AnyHistory, GivesNoChildMoreThanItsParent, ()) {
  History history;
  for (size_t steps = Below(100); steps > 0; --steps) history.Step();
}

RC_GTEST_PROP(AnyToken, VerifiesAsItWasSignedAndWithNoBitChanged,
              (uint64_t capability, uint64_t holder, uint64_t epoch, const std::string& seed)) {
  Keyring keys;
  keys.Add(1, BytesOf(Sha256(seed)));
  const Claims claims{capability, holder, OneOf(kAllClasses), epoch, Sha256(seed + "link")};
  std::string token = keys.Sign(claims);
  RC_ASSERT(Must(keys.Verify(token)) == claims);
  char& changed = token[Below(token.size())];
  changed = static_cast<char>(changed ^ 1 << Below(8));
  RC_ASSERT(!keys.Verify(token));
}

}  // namespace
}  // namespace capfence
