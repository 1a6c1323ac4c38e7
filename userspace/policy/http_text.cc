// The text of a net:http scope, and of one request.
#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/predicate.hpp>
#include <boost/beast/http/verb.hpp>

#include "policy/scope_text.h"
#include "policy/url_path.h"

namespace capfence {
namespace {

constexpr std::string_view kHttps = "https://";
constexpr size_t kLongestRulePath = 1024;

Result<std::string> ParseMethod(std::string_view text) {
  constexpr size_t kLongestMethod = 32;
  if (text == "*") return "";
  std::string method = boost::to_upper_copy(std::string(text), std::locale::classic());
  if (method.size() <= kLongestMethod &&
      method.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ-_") == std::string::npos) {
    return method;
  }
  return Fail(Code::kBadScope, "it must start with one method, such as GET, or with * for any");
}

Result<HostScope> ParseHttpHost(std::string_view text) {
  const bool any_port = text.ends_with(":*");
  if (any_port) text.remove_suffix(2);
  if (text.find('@') != std::string_view::npos)
    return Fail(Code::kBadScope, "the URL has a user name");
  if (!LooksLikeHost(text))
    return Fail(Code::kBadScope, "the URL needs a host name, not an address");
  CF_ASSIGN(HostScope host, ParseHost(text));
  if (host.name == kLocalhost && !host.beneath)
    return Fail(Code::kBadScope, "localhost means an address, and the URL needs a host name");
  const bool has_port = text.find(':') != std::string_view::npos;
  if (has_port && (any_port || host.first_port != host.last_port))
    return Fail(Code::kBadScope, "the URL takes one port, or :* for any");
  if (!has_port && !any_port) host.first_port = host.last_port = kHttpsPort;
  return host;
}

// It leaves in `text` the path as it is written.
Result<HttpScope> ParseMethodAndUrl(std::string_view& text) {
  const size_t space = text.find(' ');
  if (space == std::string_view::npos) {
    return Fail(
        Code::kBadScope,
        "write a method and a URL in one word, as in 'GET https://example.com/docs', with * "
        "for any method");
  }
  HttpScope scope;
  CF_ASSIGN(scope.method, ParseMethod(text.substr(0, space)));
  text.remove_prefix(std::min(text.find_first_not_of(' ', space), text.size()));
  if (!boost::istarts_with(text, kHttps, std::locale::classic())) {
    return Fail(Code::kBadScope, "the URL must start with https://; plain HTTP takes net:connect");
  }
  text.remove_prefix(kHttps.size());
  if (text.find_first_of("?#") != std::string_view::npos)
    return Fail(Code::kBadScope, "a rule doesn't look at a query, so the URL can't have ? or #");
  const size_t slash = std::min(text.find('/'), text.size());
  CF_ASSIGN(scope.host, ParseHttpHost(text.substr(0, slash)));
  text.remove_prefix(slash);
  CF_ASSIGN(scope.path, StrictPath(text.empty() ? "/" : text));
  scope.loose_path = LoosePath(scope.path);
  return scope;
}

}  // namespace

Result<HttpScope> ParseHttp(std::string_view text) {
  if (text == "*") return HttpScope{.host = {.beneath = true}};
  CF_ASSIGN(HttpScope scope, ParseMethodAndUrl(text));
  if (text.find_first_of("* ") != std::string_view::npos) {
    return Fail(
        Code::kBadScope,
        "the path has a * or a space: a path covers all beneath it, and a scope is one URL");
  }
  if (text.find_first_of("{}") != std::string_view::npos)
    return Fail(Code::kBadScope, "the path has {{ or }}: write the name itself");
  // A mistyped method would make an exception hold for nothing.
  if (!scope.method.empty() && scope.method != "QUERY" &&
      boost::beast::http::string_to_verb(scope.method) == boost::beast::http::verb::unknown)
    return Fail(Code::kBadScope, "{} is no method of HTTP", scope.method);
  if (!scope.loose_path) return Fail(Code::kBadScope, "the path has .., or hides a slash or a dot");
  if (scope.path.size() > kLongestRulePath) {
    return Fail(Code::kBadScope, "the path has {} bytes; the most is {}", scope.path.size(),
                kLongestRulePath);
  }
  scope.path.resize(std::max<size_t>(scope.path.find_last_not_of('/') + 1, 1));
  return scope;
}

Result<HttpScope> ParseHttpRequest(std::string_view text) {
  CF_ASSIGN(HttpScope request, ParseMethodAndUrl(text));
  const HostScope& host = request.host;
  if (!request.method.empty() && !host.beneath && host.first_port == host.last_port) return request;
  return Fail(Code::kBadScope, "a request has one method, one host and one port");
}

std::string FormatHttp(const HttpScope& scope) {
  if (scope == HttpScope{.host = {.beneath = true}}) return "*";
  const HostScope& host = scope.host;
  const std::string port = host.first_port != host.last_port ? ":*"
                           : host.first_port == kHttpsPort   ? ""
                                                             : fmt::format(":{}", host.first_port);
  return fmt::format("{} {}{}{}{}", scope.method.empty() ? "*" : scope.method, kHttps,
                     FormatHost({host.name, host.beneath}), port, scope.path);
}

}  // namespace capfence
