// Capabilities and their tokens.
#pragma once

#include "protocol/common.h"

namespace capfence::protocol {

struct Capability {
  std::string id;
  std::optional<std::string> parent, origin;
  std::string holder;
  uint64_t holder_id = 0;
  std::string holder_mode, cls;
  Strings scopes, except, usable, usable_except;
  uint64_t epoch = 0;
  std::optional<std::string> token;
  std::string state;
  std::optional<std::string> expires;
  bool delegable = false, base = false;
  uint64_t depth = 0, created_at = 0;
};
CF_DESCRIBE(Capability, (),
            (id, parent, origin, holder, holder_id, holder_mode, cls, scopes, except, usable,
             usable_except, epoch, token, state, expires, delegable, base, depth, created_at),
            {"id", "", kCapabilityId}, {"parent", "Null if the operator minted it.", kCapabilityId},
            {"origin", "The other host that it or an ancestor came from."},
            {"holder_mode", "", kModeName}, {"class", "", kClassName},
            {"usable", "The part within the epoch's ceiling."},
            {"token",
             "Null if it is revoked or expired, or its class is stale or not allowed.",
             {.pattern = "^cf1_[A-Za-z0-9_-]+$"}},
            {"state",
             "",
             {"live revoked expired lease_lapsed suspended stale_epoch out_of_policy "
              "prerequisite_missing"}},
            {"expires", "", kTime}, {"base", "Whether it came from the base profile."},
            {"created_at", "", kFenceNumber})

struct CapabilityAtFence : Capability {
  uint64_t fence = 0;
};
CF_DESCRIBE(CapabilityAtFence, (Capability), (fence), {"fence", "", kFenceNumber})

struct CapabilityQuery {
  std::optional<std::string> sandbox;
};
CF_DESCRIBE(CapabilityQuery, (), (sandbox), {"sandbox", "Only what it holds."})

struct CapabilityList {
  std::vector<Capability> capabilities;
};
CF_DESCRIBE(CapabilityList, (), (capabilities), {"capabilities", "Oldest first."})

struct ById {
  std::string id;
};
CF_DESCRIBE(ById, (), (id), {"id", "", kCapabilityId})

struct MintRequest : Terms {
  std::string sandbox;
  std::string cls;
  Strings scopes;
};
CF_DESCRIBE(MintRequest, (Terms), (sandbox, cls, scopes), {"class", "", kClassName})

struct Revocation : FleetCommitted {
  std::string id;
  uint64_t revoked = 0;
};
CF_DESCRIBE(Revocation, (FleetCommitted), (id, revoked), {"id", "", kCapabilityId},
            {"revoked", "A count."})

struct DelegateRequest : Terms {
  std::string token;
  std::string to;
  std::optional<Strings> scopes;
  bool remint = false;
};
CF_DESCRIBE(DelegateRequest, (Terms), (token, to, scopes, remint),
            {"token", "Or an id, which stands for its holder's current token."},
            {"to", "A sandbox, or on admin.sock in a fleet, HOST:NAME."},
            {"scopes", "The default is all of them.", {.least = 1}},
            {"remint", "First re-mint it under the receiver's epoch."})

struct Delegated : CapabilityAtFence {
  Omittable<std::string> host;
};
CF_DESCRIBE(Delegated, (CapabilityAtFence), (host),
            {"host",
             "The receiver's, if that is another. The token and the fence are then its own."})

struct RemintRequest {
  std::string token;
  std::string for_sandbox;
};
CF_DESCRIBE(RemintRequest, (), (token, for_sandbox),
            {"for", "A sandbox, or on admin.sock in a fleet, HOST:NAME."})

struct VerifyRequest {
  std::string token;
};
CF_DESCRIBE(VerifyRequest, (), (token))

struct Verified : CapabilityAtFence {
  bool valid = true;
};
CF_DESCRIBE(Verified, (CapabilityAtFence), (valid))

inline constexpr Operation<CapabilityQuery, CapabilityList> kListCapabilities{
    "GET", "/v1/capabilities", "listCapabilities", "List capabilities"};
inline constexpr Operation<MintRequest, CapabilityAtFence> kMint{"POST", "/v1/capabilities", "mint",
                                                                 "Give a sandbox a new capability"};
inline constexpr Operation<ById, Capability> kGetCapability{
    "GET", "/v1/capabilities/{id}", "getCapability", "A capability and its token"};
inline constexpr Operation<ById, Revocation> kRevoke{"DELETE", "/v1/capabilities/{id}", "revoke",
                                                     "Revoke a capability and its descendants"};
inline constexpr Operation<DelegateRequest, Delegated> kDelegate{
    "POST", "/v1/tokens/delegate", "delegate", "Pass a capability, or part of it, to a sandbox"};
inline constexpr Operation<RemintRequest, CapabilityAtFence> kRemint{
    "POST", "/v1/tokens/remint", "remint", "The same capability under another sandbox's epoch"};
inline constexpr Operation<VerifyRequest, Verified> kVerify{
    "POST", "/v1/tokens/verify", "verify", "Check that a token is authentic and still good"};

}  // namespace capfence::protocol
