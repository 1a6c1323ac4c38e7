// What every test policy allows and every test sandbox is granted, so that a case spells out only
// its own subject.
#pragma once

#include <string>
#include <string_view>

#include "tests/guest/harness/process.h"

namespace capfence::test {

// As CLASS=SCOPE.
inline Strings CommonGrants() { return {}; }

// The arguments of `capfence run`.
inline Strings RunOf(Strings options, const Strings& command) {
  for (const std::string& grant : CommonGrants()) options.push_back("--grant=" + grant);
  options.emplace_back("--");
  return Concat(Concat({"run"}, options), command);
}

// The common part comes last, so `rules` keeps its line numbers.
inline std::string PolicyWith(std::string_view rules) {
  return std::string(rules) + R"(
[classes."fs:read"]
allow = ["/"]
[classes."fs:write"]
allow = ["/"]
[classes."fs:exec"]
allow = ["/"]
[classes."unix:connect"]
allow = ["/", "@*"]
)";
}

// The rules that each test starts under.
inline const std::string kOpenNetwork = R"(
[classes."net:connect"]
allow = ["0.0.0.0/0", "[::]/0"]
[classes."net:bind"]
allow = ["0.0.0.0/0", "[::]/0"]
[classes."net:raw"]
)";

// Rules that allow net:bind and net:raw in full, and net:connect to one scope. `more` continues the
// table of net:connect.
inline std::string ConnectOnlyTo(std::string_view scope, std::string_view more = "") {
  return fmt::format(R"(
[classes."net:bind"]
allow = ["0.0.0.0/0", "[::]/0"]
[classes."net:raw"]
[classes."net:connect"]
allow = ["{}"]
{}
)",
                     scope, more);
}

inline constexpr std::string_view kRequiresRaw = R"(requires = ["net:raw"])";

}  // namespace capfence::test
