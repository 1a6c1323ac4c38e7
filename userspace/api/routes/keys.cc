// The keys that sign tokens. No hook looks at a token, so neither change interrupts any access.
#include "protocol/keys.h"

#include "api/route.h"
#include "base/text.h"

namespace capfence {
namespace {

Reply<protocol::KeyList> ListKeys(const Call& call, const protocol::Empty&) {
  const std::vector<uint32_t> ids = call.controller.state.keys.Ids();
  protocol::KeyList list;
  for (const uint32_t id : ids) list.keys.push_back({id, id == ids.back()});
  return list;
}

Reply<protocol::KeyChange> CommitKeyChange(const Call& call, Change change, uint64_t id) {
  change.facts = {{"key", id}};
  const auto render = [id](const Change& made) { return protocol::KeyChange{id, made.fence}; };
  return CommitPlan(call, render, std::move(change));
}

// The new key signs from then on, and the earlier ones still verify.
Reply<protocol::KeyChange> RotateKey(const Call& call, const protocol::Empty&) {
  const uint32_t id = call.controller.state.keys.Ids().back() + 1;
  Change change = call.graph.NewChange(ChangeKind::kRotateKey, call.actor);
  change.added_key = {id, RandomBytes(Keyring::kKeyBytes)};
  return CommitKeyChange(call, std::move(change), id);
}

// The tokens that the key signed are `forged` from then on. Their capabilities live.
Reply<protocol::KeyChange> RetireKey(const Call& call, const protocol::KeyNumber& request) {
  const std::optional<uint64_t> id = ParseUnsigned(request.key);
  if (!id) return Fail(Code::kBadRequest, "{} is not the number of a key", Quote(request.key));
  const std::vector<uint32_t> ids = call.controller.state.keys.Ids();
  if (std::ranges::count(ids, *id) == 0) return Fail(Code::kNotFound, "there is no key {}", *id);
  if (*id == ids.back()) {
    return Fail(Code::kBadRequest, "key {} is the one that signs: rotate first", *id);
  }
  Change change = call.graph.NewChange(ChangeKind::kRetireKey, call.actor);
  change.retired_key = static_cast<uint32_t>(*id);
  change.only_restricts = true;
  return CommitKeyChange(call, std::move(change), *id);
}

}  // namespace

Routes KeyRoutes() {
  return {Query(protocol::kListKeys, Action::kAdminister, ListKeys),
          Command(protocol::kRotateKey, Action::kAdminister, RotateKey),
          Command(protocol::kRetireKey, Action::kAdminister, RetireKey)};
}

}  // namespace capfence
