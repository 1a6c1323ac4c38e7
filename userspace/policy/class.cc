#include "policy/class.h"

#include <fmt/format.h>

#include "base/text.h"
#include "policy/spelling.h"

namespace capfence {
namespace {

constexpr bool HasOneRowForEachNumber() {
  for (size_t i = 0; i < kClassCount; ++i) {
    if (std::ranges::count(kAllClasses, i, IndexOf) != (i == CF_NO_CLASS ? 0 : 1)) return false;
  }
  return IndexOf(std::ranges::max(kAllClasses)) + 1 == kClassCount;
}
static_assert(HasOneRowForEachNumber(), "kClassTraits, cf_class and CF_CLASSES must agree");
static_assert(kClassCount <= CF_PATTERN_CLASSES, "cf_summary has no bit for another class");

}  // namespace

std::string_view NameOf(Class cls) { return TraitsOf(cls).name; }

std::vector<std::string> NamesOf(ClassSet classes) {
  std::vector<std::string> names;
  for (const Class cls : kAllClasses) {
    if (classes[IndexOf(cls)]) names.emplace_back(NameOf(cls));
  }
  return names;
}

Result<Class> ParseClass(std::string_view name) {
  const std::string folded = Fold(name);
  for (const ClassTraits& traits : kClassTraits) {
    if (folded == traits.name) return traits.cls;
  }
  std::array<std::string_view, kClassTraits.size()> names;
  std::ranges::transform(kClassTraits, names.begin(), &ClassTraits::name);
  std::string hint = DidYouMean(name, names);
  if (hint.empty()) hint = fmt::format("; the classes are {}", fmt::join(names, ", "));
  return Fail(Code::kBadScope, "unknown class {}{}", Quote(name), hint);
}

}  // namespace capfence
