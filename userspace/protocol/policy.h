// Policies and their epochs.
#pragma once

#include <map>

#include "protocol/common.h"

namespace capfence::protocol {

struct Epoch {
  uint64_t epoch = 0;
  std::string published_at;
  bool latest = false;
  uint64_t sandboxes = 0;
};
CF_DESCRIBE(Epoch, (), (epoch, published_at, latest, sandboxes), {"published_at", "", kTime},
            {"sandboxes", "How many are bound to it."})

struct EpochList {
  std::vector<Epoch> epochs;
};
CF_DESCRIBE(EpochList, (), (epochs))

struct ProfileSetting {
  std::string key, value;
};
CF_DESCRIBE(ProfileSetting, (), (key, value), {"value", "That of a flag is true."})

struct Profile {
  std::string name;
  Strings grants;
  std::vector<ProfileSetting> settings;
};
CF_DESCRIBE(Profile, (), (name, grants, settings),
            {"settings", "Its other keys, which only the capfence command can apply."})

struct ProfileList {
  std::vector<Profile> profiles;
};
CF_DESCRIBE(ProfileList, (), (profiles))

struct ByEpoch {
  std::string epoch;
};
CF_DESCRIBE(ByEpoch, (), (epoch), {"epoch", "A number, or latest."})

struct EpochDetails : Epoch {
  std::map<std::string, Strings> stale;
  std::string text;
};
CF_DESCRIBE(EpochDetails, (Epoch), (stale, text),
            {"stale", "The stale classes by group, with * for other groups.", kClassName})

struct PolicyFile {
  std::string text;
  std::optional<std::string> file;
};
CF_DESCRIBE(PolicyFile, (), (text, file), {"text", "The policy, in TOML."},
            {"file", "Its name, for messages."})

struct PublishRequest : PolicyFile {
  std::optional<uint64_t> epoch, if_epoch;
  bool apply = false, force = false, keep_filters = false;
};
CF_DESCRIBE(PublishRequest, (PolicyFile), (epoch, if_epoch, apply, force, keep_filters),
            {"epoch", "Its number. The default is the next."},
            {"if_epoch", "Refuse unless this is the latest."},
            {"apply", "Move every sandbox to it, in the same commit."},
            {"force", "Go on even if running sandboxes would go stale, or no command could start."},
            {"keep_filters", "Move sandboxes even if their seccomp filters allow more."})

struct Published : FleetCommitted {
  uint64_t epoch = 0;
  uint64_t moved = 0;
};
CF_DESCRIBE(Published, (FleetCommitted), (epoch, moved),
            {"moved", "A count of this host's sandboxes."})

struct DiffRequest : PolicyFile {
  std::optional<uint64_t> epoch;
};
CF_DESCRIBE(DiffRequest, (PolicyFile), (epoch),
            {"epoch", "To compare with. The default is the latest."})

struct Rule {
  bool allowed = false;
  Strings allow, deny, prerequisites;
};
CF_DESCRIBE(Rule, (), (allowed, allow, deny, prerequisites), {"requires", "", kClassName})

struct Part {
  Strings scopes, except;
  bool cut = false;
};
CF_DESCRIBE(Part, (), (scopes, except, cut), {"", "What scopes cover and except do not."},
            {"cut", "Whether either list is incomplete."})

struct ClassChange {
  std::string group, cls;
  bool narrows = false, widens = false;
  uint64_t sandboxes = 0;
  Rule before, after;
  std::vector<Part> loses;
};
CF_DESCRIBE(ClassChange, (), (group, cls, narrows, widens, sandboxes, before, after, loses),
            {"group", "* for the groups that neither policy names."}, {"class", "", kClassName},
            {"sandboxes", "How many live in the group."}, {"loses", "What is no longer allowed."})

struct Loss {
  std::string capability, holder, group, cls;
  bool base = false;
  std::string reason;
  Strings missing;
  bool whole = false;
  std::vector<Part> loses;
};
CF_DESCRIBE(Loss, (), (capability, holder, group, cls, base, reason, missing, whole, loses),
            {"", "What applying the policy would take from one live capability."},
            {"capability", "", kCapabilityId}, {"class", "", kClassName},
            {"reason", "", {"out_of_policy prerequisite_missing"}},
            {"missing", "The classes that its holder would need.", kClassName},
            {"whole", "Whether nothing stays usable."})

struct Diff {
  uint64_t epoch = 0;
  std::vector<ClassChange> classes;
  Strings syscalls_added, syscalls_removed, profiles_changed, users_changed, containers_changed,
      stale_sandboxes;
  std::vector<Loss> losses;
  bool losses_cut = false;
  uint64_t losing_capabilities = 0, losing_sandboxes = 0;
};
CF_DESCRIBE(Diff, (),
            (epoch, classes, syscalls_added, syscalls_removed, profiles_changed, users_changed,
             containers_changed, stale_sandboxes, losses, losses_cut, losing_capabilities,
             losing_sandboxes),
            {"epoch", "The one compared with."},
            {"stale_sandboxes", "Those that would go stale unless they moved."},
            {"losses_cut", "Whether losses is incomplete. The two counts are complete even so."})

inline constexpr Operation<Empty, EpochList> kListEpochs{"GET", "/v1/epochs", "listEpochs",
                                                         "List the epochs"};
inline constexpr Operation<PublishRequest, Published> kPublish{"POST", "/v1/epochs", "publish",
                                                               "Publish an epoch"};
inline constexpr Operation<ByEpoch, EpochDetails> kGetEpoch{"GET", "/v1/epochs/{epoch}", "getEpoch",
                                                            "An epoch and its policy"};
inline constexpr Operation<DiffRequest, Diff> kDiff{
    "POST", "/v1/policy/diff", "compare", "What a policy would change, and who would lose what"};
inline constexpr Operation<Empty, ProfileList> kListProfiles{
    "GET", "/v1/profiles", "listProfiles",
    "The profiles of the policy under which the caller's next sandbox would start"};

}  // namespace capfence::protocol
