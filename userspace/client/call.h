// How this project's own programs call an operation that protocol/ declares. Other programs use the
// methods of v1::Client instead.
#pragma once

#include <capfence/v1/client.h>

#include "base/error.h"
#include "base/sockets.h"
#include "client/internals.h"
#include "protocol/json.h"

namespace capfence {

// The fields of a reply, and the same reply as the daemon sent it, with any fields that this build
// doesn't know.
template <typename Fields>
struct Reply : Fields {
  boost::json::object json;
};

// The daemon's code and detail, with its extra fields as facts. An unknown code becomes `system`.
Failure FailureOf(const v1::Error& error);

template <typename Request, typename Fields>
Result<Reply<Fields>> Call(const v1::Client& client,
                           const protocol::Operation<Request, Fields>& operation,
                           const std::type_identity_t<Request>& request = {}) {
  const protocol::EncodedRequest encoded = protocol::Encode(operation, request);
  const v1::Result<v1::Object> reply = client.Send(operation.method, encoded.target, encoded.body);
  if (!reply) return FailureOf(reply.error());
  boost::json::value json = v1::Internals::JsonOf(reply.value());
  return Reply<Fields>{protocol::FromJson<Fields>(json), std::move(json.get_object())};
}

// A GET whose reply is not JSON.
Result<std::string> FetchText(const v1::Client& client, std::string_view target);

// Whether the daemon takes this process for a user: it is in no sandbox, and is not root.
bool IsUser();

// Where the daemon is, if CAPFENCE_SOCKET says that this process runs in a microVM.
std::optional<VsockAddress> HostOfGuest();

}  // namespace capfence
