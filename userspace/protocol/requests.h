// A sandbox's requests for more access, and the answers to them.
#pragma once

#include "protocol/sandboxes.h"

namespace capfence::protocol {

struct AccessRequest {
  uint64_t id = 0;
  std::string sandbox;
  std::optional<std::string> parent;
  std::string cls;
  Strings scopes;
  std::string reason, asked_at, state;
  Strings warnings;
  std::optional<std::string> answer;
  Strings capabilities, granted_scopes;
};
CF_DESCRIBE(AccessRequest, (),
            (id, sandbox, parent, cls, scopes, reason, asked_at, state, warnings, answer,
             capabilities, granted_scopes),
            {"sandbox", "The one that asks."},
            {"parent", "The sandbox that it goes to. Null if it goes to the owner."},
            {"class", "", kClassName},
            {"reason", "The sandbox's own text, which nothing has checked."},
            {"asked_at", "", kTime}, {"state", "", {"pending approved denied"}},
            {"warnings",
             "What an approver should know of the scopes.",
             {"left_out credentials runs_outside"}},
            {"answer", "The text of whoever decided."},
            {"capabilities", "Those that its approval made.", kCapabilityId},
            {"granted_scopes", "Their scopes, which may be fewer than it asked for."})

struct AskRequest {
  std::string cls;
  Strings scopes;
  std::optional<std::string> reason;
};
CF_DESCRIBE(AskRequest, (), (cls, scopes, reason), {"class", "", kClassName},
            {"scopes", "A path stands for itself: no symlink is followed.", {.most = 8}},
            {"reason", "At most 500 bytes."})

struct RequestQuery {
  bool all = false;
};
CF_DESCRIBE(RequestQuery, (), (all), {"all", "Also those that are decided."})

struct RequestList {
  std::vector<AccessRequest> requests;
};
CF_DESCRIBE(RequestList, (), (requests),
            {"requests", "The families take turns, each with its oldest first."})

struct ByRequestId {
  std::string id;
};
CF_DESCRIBE(ByRequestId, (), (id), {"id", "", {.is_number = true}})

struct Answer : ByRequestId {
  std::optional<std::string> reason;
};
CF_DESCRIBE(Answer, (ByRequestId), (reason),
            {"reason", "For the sandbox, and for the record. At most 500 bytes."})

struct Approval : Answer, TreeSearch {
  std::optional<Strings> scopes;
  std::optional<std::string> ttl;
};
CF_DESCRIBE(Approval, (Answer, TreeSearch), (scopes, ttl),
            {"scopes", "Grant only these. The default is all that it asks for.", {.least = 1}},
            {"ttl", "The grant expires after this long."})

struct DecidedRequest : AccessRequest {
  uint64_t fence = 0;
};
CF_DESCRIBE(DecidedRequest, (AccessRequest), (fence), {"fence", "", kFenceNumber})

inline constexpr Operation<AskRequest, AccessRequest> kAsk{"POST", "/v1/requests", "ask",
                                                           "Ask for access, from inside a sandbox"};
inline constexpr Operation<RequestQuery, RequestList> kListRequests{
    "GET", "/v1/requests", "listRequests", "List the requests that wait for an answer"};
inline constexpr Operation<ByRequestId, AccessRequest> kGetRequest{
    "GET", "/v1/requests/{id}", "getRequest", "A request and its state"};
inline constexpr Operation<Approval, DecidedRequest> kApproveRequest{
    "POST", "/v1/requests/{id}/approve", "approveRequest",
    "Grant what a request asks for, or part of it"};
inline constexpr Operation<Answer, DecidedRequest> kDenyRequest{"POST", "/v1/requests/{id}/deny",
                                                                "denyRequest", "Refuse a request"};

}  // namespace capfence::protocol
