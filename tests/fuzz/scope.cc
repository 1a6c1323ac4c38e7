#include "policy/scope_set.h"
#include "policy/scope_text.h"
#include "tests/fuzz/target.h"

namespace capfence {

// The server gets the path as it was judged, so that must be read the same way again.
static void FuzzRequest(std::string_view input) {
  const Result<HttpScope> request = ParseHttpRequest(input);
  if (!request) return;
  const Result<HttpScope> again = ParseHttpRequest(FormatScope(*request));
  Require(again && *again == *request, "a request's text parses back to it");
  const bool climbs = (request->path + "/").find("/../") != std::string::npos;
  Require(!climbs || !request->loose_path, "a path with .. could lead anywhere");
}

void Fuzz(std::string_view input) {
  FuzzRequest(input);
  for (const Class cls : kAllClasses) {
    const Result<Scope> scope = ParseScope(cls, input, Use::kExclude);
    if (!scope) {
      Require(IsText(scope.error().detail), "an error is text");
      continue;
    }
    const std::string text = FormatScope(*scope);
    Require(IsText(text), "a scope is written as text");
    const Result<Scope> again = ParseScope(cls, text, Use::kExclude);
    Require(again && *again == *scope, "a scope's text parses back to it");
    const ScopeSet all = Everything(cls);
    const ScopeSet rest = MakeScopeSet(cls, all.allow, {*scope});
    Require(Covers(all, rest) && Covers(rest, Intersect(rest, all)), "excluding adds nothing");
  }
}

}  // namespace capfence
