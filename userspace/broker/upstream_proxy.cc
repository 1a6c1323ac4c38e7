#include "broker/upstream_proxy.h"

#include "base/encoding.h"
#include "broker/wire/head.h"
#include "policy/destination.h"

namespace capfence::broker {

Result<UpstreamProxy> UpstreamProxy::Parse(std::string_view url,
                                           const std::vector<std::string>& bypass) {
  const auto bad = [] {
    return Fail(Code::kBadRequest,
                "the upstream proxy's URL must be http://HOST:PORT, or "
                "http://USER:PASSWORD@HOST:PORT with any / ? # % in those two percent-encoded");
  };
  const std::optional<AbsoluteTarget> target = ParseAbsoluteTarget(url);
  if (!target || target->tls || target->rest != "/") return bad();
  UpstreamProxy proxy;
  const size_t at = target->authority.rfind('@');
  if (at != std::string::npos) {
    const Result<std::string> user = DecodePercents(target->authority.substr(0, at));
    if (!user) return bad();
    const std::string token =
        EncodeBase64(user->find(':') != std::string::npos ? *user : *user + ":");
    proxy.authorization = "Basic " + token;
    Swaps swaps;
    AddSwapsFor(token, std::string(token.size(), 'x'), swaps);
    proxy.swaps = std::make_shared<const Swaps>(std::move(swaps));
  }
  const Result<Scope> address = ParseAuthority(target->authority.substr(at + 1), kHttpPort);
  if (!address) return bad();
  proxy.address = *address;
  std::vector<std::string> direct = {"127.0.0.0/8", "[::1]", std::string(kLocalhost)};
  direct.insert(direct.end(), bypass.begin(), bypass.end());
  for (const std::string& text : direct) {
    CF_ASSIGN(proxy.direct.allow.emplace_back(), ParseScope(Class::kNetConnect, text, Use::kAllow));
  }
  return proxy;
}

bool UpstreamProxy::Carries(const Scope& destination) const {
  return !Contains(direct, destination);
}

}  // namespace capfence::broker
