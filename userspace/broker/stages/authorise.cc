#include "broker/stages/authorise.h"

namespace capfence::broker {
namespace {

Task<Site> AuthoriseAsWritten(Session& session, Scope destination, const char* kind,
                              Occasion occasion) {
  Site site;
  site.text = FormatScope(destination);
  site.destination = std::move(destination);
  site.permit = session.MakePermit(kind, site.text);
  CO_TRY(co_await site.permit->Check(occasion));
  co_return site;
}

}  // namespace

// localhost is whichever address of loopback the sandbox holds. A capability of release 0.1.0 has
// the name itself.
Task<Site> Authorise(Session& session, Scope destination, const char* kind, Occasion occasion) {
  const std::vector<Scope> meanings = WithLoopbackForLocalhost(destination);
  if (meanings.size() > 1) {
    for (const Scope& address : meanings) {
      Result<Site> site =
          co_await AuthoriseAsWritten(session, address, kAskTunnel, Occasion::kQuiet);
      if (site) co_return site;
    }
    const SharedPermit by_name =
        session.MakePermit(kAskTunnel, FormatScope(destination), FormatScopes(meanings));
    const Result<> leads_there = co_await by_name->Check(Occasion::kQuiet);
    if (!leads_there) destination = meanings.front();
  }
  co_return co_await AuthoriseAsWritten(session, std::move(destination), kind, occasion);
}

}  // namespace capfence::broker
