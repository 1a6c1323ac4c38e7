#include "cli/flags/grants.h"

#include <boost/algorithm/string/case_conv.hpp>
#include <charconv>
#include <cmath>

#include "base/text.h"
#include "cli/flags/paths.h"
#include "cli/flags/scopes.h"

namespace capfence::cli {
namespace {

Result<> AddGrant(Class cls, std::string_view typed, GrantTexts& texts, const Words& exact = {}) {
  CF_ASSIGN(const std::string scope, ScopeText(Only(cls), typed, exact));
  texts.grants.push_back(fmt::format("{}={}", NameOf(cls), scope));
  texts.classes |= Only(cls);
  return {};
}

// Every scope that the request grants. Empty if that is not known, because it names a profile.
Words GrantedScopes(const protocol::Grants& request) {
  if (!request.profiles.empty()) return {};
  Words scopes = request.read_only;
  scopes.insert(scopes.end(), request.read_write.begin(), request.read_write.end());
  for (const std::string& grant : request.grants)
    scopes.push_back(grant.substr(grant.find('=') + 1));
  return scopes;
}

Result<> ReadQuotas(const GrantsFlags& flags, protocol::CreateRequest& request) {
  if (flags.tasks == 0U) return Fail(Code::kBadRequest, "--tasks takes a number from 1 up");
  request.max_tasks = flags.tasks;
  if (!flags.memory.empty()) {
    CF_ASSIGN(request.max_memory_bytes, ParseMemory(flags.memory));
  }
  if (!flags.cpus.empty()) {
    CF_ASSIGN(request.max_millicpus, ParseCpus(flags.cpus));
  }
  return {};
}

// Leaves the unit in `text`. 0 if there is no number.
double TakeNumber(std::string_view& text) {
  double number = 0;
  const auto [end, error] =
      std::from_chars(text.begin(), text.end(), number, std::chars_format::fixed);
  text.remove_prefix(end - text.begin());
  return error == std::errc() && std::isfinite(number) ? number : 0;
}

}  // namespace

Result<uint64_t> ParseMemory(std::string_view text) {
  std::string_view rest = text;
  const double number = TakeNumber(rest);
  const std::string unit = boost::to_lower_copy(std::string(rest));
  int power = unit.empty() || unit == "b" ? 0 : -1;
  for (const auto& [letter, bits] :
       {std::pair<std::string, int>("k", 10), {"m", 20}, {"g", 30}, {"t", 40}}) {
    if (unit == letter || unit == letter + "b" || unit == letter + "i" || unit == letter + "ib")
      power = bits;
  }
  const double bytes = std::ldexp(number, power);
  if (power >= 0 && bytes >= 0x1p20 && bytes <= 0x1p52) return static_cast<uint64_t>(bytes);
  return Fail(Code::kBadRequest, "--memory takes a size of 1M or more, such as 512M or 2G, not {}",
              Quote(text));
}

Result<uint64_t> ParseCpus(std::string_view text) {
  std::string_view rest = text;
  const double cpus = TakeNumber(rest);
  if (rest.empty() && cpus >= 0.01 && cpus <= 10'000)
    return static_cast<uint64_t>(std::llround(cpus * 1000));
  return Fail(Code::kBadRequest,
              "--cpus takes a number from 0.01 to 10000, such as 0.5 or 2, not {}", Quote(text));
}

Options TermsOptions(TermsFlags& flags) {
  return {
      {"--except", "SCOPE", &flags.except, "Leave this out of what is granted"},
      {"--ttl", "TIME", &flags.ttl, "Expire after this long, such as 90s, 10m or 1h30m"},
      {"--no-delegate", "", &flags.no_delegate, "Forbid passing it on"},
  };
}

Result<protocol::Terms> ReadTerms(const TermsFlags& flags, ClassSet classes, const Words& trees) {
  CF_ASSIGN(Words except, ExceptionTexts(classes, flags.except, trees));
  return protocol::Terms{std::move(except), IfGiven(Escape(flags.ttl)), !flags.no_delegate};
}

Options AccessOptions(GrantsFlags& flags) {
  const Options own = {
      {"--profile", "NAME", &flags.profiles, "Apply a profile: `capfence profile list` has them"},
      {"--grant", "CLASS[=SCOPE]", &flags.grants, "Grant a capability"},
      {"--ro", "PATH", &flags.read_only, "Let it read and run all beneath PATH"},
      {"--rw", "PATH", &flags.read_write, "The same, and write, but not git hooks and their like"},
      {"--tool", "PROGRAM", &flags.tools,
       "Let it run a program of PATH, wherever that is installed"},
      {"--connect", "SCOPE", &flags.connect, "Short for --grant net:connect=SCOPE"},
      {"--http", "'METHOD URL'", &flags.http,
       "Allow only such requests to a host, for that path and all beneath"},
      {"--secret", "NAME", &flags.secrets, "Let it use a secret, and reach that secret's hosts"},
  };
  return own + TermsOptions(flags.terms);
}

Options GrantsOptions(GrantsFlags& flags) {
  const Options own = {
      {"--workdir", "", &flags.workdir,
       "--rw on this folder, unless it is granted or is a whole home"},
      {"--scratch", "", &flags.scratch, "Give it a HOME and a TMPDIR that end with it"},
      {"--home", "NAME", &flags.home, "The same, but with a HOME that lasts between runs"},
      {"--private-net", "", &flags.private_net,
       "Give it a loopback of its own, and the broker as its way out"},
      {"--nested", "", &flags.nested,
       "Let it make namespaces, for bubblewrap or Chromium's sandbox"},
      {"--no-base", "", &flags.no_base, "Leave out the system's programs and libraries"},
      {"--group", "GROUP", &flags.group, "The sandbox's group, for life (default: default)"},
      {"--tasks", "N", &flags.tasks, "Allow at most this many threads"},
      {"--memory", "SIZE", &flags.memory, "Allow at most this much memory, such as 2G"},
      {"--cpus", "N", &flags.cpus, "Allow at most this many CPUs' time, such as 0.5"},
  };
  return AccessOptions(flags) + own;
}

Result<GrantTexts> ExpandGrants(const GrantsFlags& flags) {
  GrantTexts texts{.classes = flags.profiles.empty() ? ClassSet() : AnyClass()};
  for (const std::string_view grant : flags.grants) {
    const size_t equals = grant.find('=');
    CF_ASSIGN(const Class cls, ParseClass(grant.substr(0, equals)));
    if (equals == std::string_view::npos) {
      texts.grants.emplace_back(NameOf(cls));
    } else {
      CF_TRY(AddGrant(cls, grant.substr(equals + 1), texts, flags.exact_paths));
    }
  }
  for (const std::string& scope : flags.connect) CF_TRY(AddGrant(Class::kNetConnect, scope, texts));
  for (const std::string& scope : flags.http) CF_TRY(AddGrant(Class::kNetHttp, scope, texts));
  if (!flags.secrets.empty()) texts.classes |= Only(Class::kNetConnect) | Only(Class::kNetHttp);
  return texts;
}

Result<protocol::Grants> ReadGrants(const GrantsFlags& flags) {
  const ClassSet paths = Only(Class::kFsRead);
  protocol::Grants request;
  for (const std::string& profile : flags.profiles) request.profiles.push_back(Escape(profile));
  for (const std::string& secret : flags.secrets) request.secrets.push_back(Escape(secret));
  CF_ASSIGN(const GrantTexts texts, ExpandGrants(flags));
  request.grants = texts.grants;
  for (const std::string& path : flags.exact_paths) request.exact_paths.push_back(Escape(path));
  CF_ASSIGN(request.read_write, ScopeTexts(paths, flags.read_write, flags.exact_paths));
  if (flags.workdir) {
    CF_ASSIGN(const Words read_only, ScopeTexts(paths, flags.read_only));
    CF_TRY(AddWorkdir(flags.project, read_only, request));
  }
  CF_ASSIGN(request.read_only,
            ReadOnlyTexts(flags.read_only, request.read_write, flags.exact_paths));
  CF_TRY(AddTools(flags.tools, request));
  AddLinkedRepositories(request);
  AddSiblings(request);
  CF_ASSIGN(static_cast<protocol::Terms&>(request),
            ReadTerms(flags.terms, texts.classes | paths, GrantedScopes(request)));
  CF_ASSIGN(static_cast<protocol::TreeSearch&>(request), SearchTreesAsUser(request.read_write));
  return request;
}

Result<protocol::CreateRequest> MakeCreateRequest(const std::string& name, const GrantsFlags& flags,
                                                  const std::optional<launch::User>& user) {
  protocol::CreateRequest request;
  CF_ASSIGN(static_cast<protocol::Grants&>(request), ReadGrants(flags));
  request.name = IfGiven(Escape(name));
  request.group = IfGiven(Escape(flags.group));
  request.scratch = flags.scratch;
  request.base = !flags.no_base;
  request.private_net = flags.private_net;
  request.nested = flags.nested;
  CF_TRY(ReadQuotas(flags, request));
  if (!flags.home.empty()) CF_TRY(AddHome(flags.home, user, request));
  return request;
}

}  // namespace capfence::cli
