#include "broker/stages/tunnel.h"

#include "broker/wire/problems.h"

namespace capfence::broker {
namespace {

Task<> Copy(Stream& from, Stream& to, const Guard& guard, Filter filter) {
  while (true) {
    Result<std::string_view> bytes = from.buffered();
    from.Consume(bytes->size());
    if (filter) bytes = filter(*bytes);
    CO_TRY(bytes);
    if (!bytes->empty()) {
      Result<> written = co_await to.Write(*bytes, &guard);
      // That end may have closed after an answer that is still to be passed on.
      if (!written && FactOf(written.error(), "errno") == "EPIPE") CO_SUCCEED;
      CO_TRY(std::move(written));
    }
    CO_ASSIGN(const bool more, co_await from.Fill());
    if (!more) break;
  }
  co_await to.EndWriting();
  CO_SUCCEED;
}

}  // namespace

Task<> Tunnel(Session& session, Filter outward, Filter inward) {
  Stream& server = *session.server.stream;
  session.client.SetDeadline(kNoDeadline);
  server.SetDeadline(kNoDeadline);
  TaskGroup both(session.services.executor);
  const std::function<void(Error)> cut = [&](const Error&) { session.Cut(); };
  both.Start(Copy(session.client, server, session.guard, std::move(outward)), cut);
  both.Start(Copy(server, session.client, session.guard, std::move(inward)), cut);
  co_await both.Join();
  CO_SUCCEED;
}

}  // namespace capfence::broker
