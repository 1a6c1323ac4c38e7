#include "policy/scope_set.h"
#include "tests/fuzz/target.h"

namespace capfence {

void Fuzz(std::string_view input) {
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
