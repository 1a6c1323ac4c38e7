#include "tests/guest/races/model.h"

#include <fmt/core.h>

#include <cerrno>
#include <stdexcept>

namespace capfence::test::model {
namespace {

constexpr int kDeadKeptKnown = 256;

}  // namespace

std::string Call::Text() const {
  return fmt::format("sandbox {} got errno {} from {} {} {} between fences {} and {}", sandbox,
                     error, already_open ? "the open" : "a new", cls == kNet ? "socket" : "file",
                     object, before, after);
}

void Model::Bind(int sandbox, uint64_t epoch) {
  sandboxes_.at(sandbox).epoch = epoch;
  const Ceiling& ceiling = epochs_.at(epoch).ceiling;
  for (auto& [number, earlier] : epochs_) {
    if (number >= epoch) break;
    for (const Class cls : {kNet, kFile}) {
      if ((earlier.ceiling[cls] & ~ceiling[cls]).any()) earlier.stale.set(cls);
    }
  }
}

void Model::Revoke(size_t capability) {
  capabilities_.at(capability).revoked = true;
  for (Capability& later : capabilities_) {
    if (later.parent && capabilities_[*later.parent].revoked) later.revoked = true;
  }
}

void Model::Destroy(int sandbox) {
  for (size_t i = 0; i < capabilities_.size(); ++i) {
    if (capabilities_[i].holder == sandbox && !capabilities_[i].revoked) Revoke(i);
  }
  sandboxes_.at(sandbox) = {};
}

void Model::Commit(uint64_t fence) {
  if (!history_.empty() && fence != history_.rbegin()->first + 1) {
    throw std::runtime_error(fmt::format("commit {} follows {}", fence, history_.rbegin()->first));
  }
  State& state = history_[fence];
  for (int sandbox = 0; sandbox < kSandboxes; ++sandbox) {
    if (EpochOf(sandbox) == 0) continue;
    for (const Class cls : {kNet, kFile}) state[sandbox][cls] = AccessOf(sandbox, cls);
  }
}

Model::Access Model::AccessOf(int sandbox, Class cls) const {
  Objects live;
  Objects named;
  int dead = 0;
  for (const Capability& capability : capabilities_) {
    if (capability.holder != sandbox) continue;
    dead += capability.revoked ? 1 : 0;
    if (capability.cls != cls) continue;
    named |= capability.objects;
    if (!capability.revoked) live |= capability.objects;
  }
  const Epoch& epoch = epochs_.at(EpochOf(sandbox));
  const bool usable = !IsSuspended(sandbox) && !epoch.stale[cls];
  return {.allowed = usable ? live & epoch.ceiling[cls] : Objects(),
          .named = named,
          .still_named = dead > kDeadKeptKnown ? live : named};
}

std::string Model::CodeOfGrant(const Capability& capability) const {
  const Epoch& epoch = epochs_.at(EpochOf(capability.holder));
  if (epoch.stale[capability.cls]) return "stale_epoch";
  return (capability.objects & epoch.ceiling[capability.cls]).any() ? "ok" : "class_not_allowed";
}

std::string Model::CodeOfDelegation(const Capability& child, uint64_t token_epoch) const {
  const Capability& parent = capabilities_.at(child.parent.value());
  if (parent.revoked) return "revoked";
  if (IsSuspended(parent.holder)) return "suspended";
  if (token_epoch != EpochOf(child.holder)) return "epoch_mismatch";
  return CodeOfGrant(child);
}

const Model::Access& Model::AccessAt(uint64_t fence, const Call& call) const {
  return history_.at(fence).at(call.sandbox).at(call.cls);
}

bool Model::Explains(const Call& call) const {
  for (uint64_t fence = call.before; fence <= call.after; ++fence) {
    const Access& access = AccessAt(fence, call);
    if (access.allowed[call.object]) {
      if (call.error == 0) return true;
    } else if ((call.error == EACCES && access.named[call.object]) ||
               (call.error == EPERM && !access.still_named[call.object])) {
      return true;
    }
  }
  return false;
}

bool Model::IsContested(const Call& call) const {
  const bool at_first = AccessAt(call.before, call).allowed[call.object];
  for (uint64_t fence = call.before + 1; fence <= call.after; ++fence) {
    if (AccessAt(fence, call).allowed[call.object] != at_first) return true;
  }
  return false;
}

}  // namespace capfence::test::model
