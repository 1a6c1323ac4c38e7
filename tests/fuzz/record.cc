#include "base/text.h"
#include "kernel/denials.h"
#include "tests/fuzz/target.h"

namespace capfence {
namespace {

// A path as a hook writes it: its names from the last to the first, each followed by a slash.
std::string AsInARecord(std::string_view path) {
  std::string text;
  while (!path.empty()) {
    const size_t slash = path.rfind('/');
    text.append(path.substr(slash + 1)).push_back('/');
    path = path.substr(0, slash);
  }
  return text;
}

}  // namespace

void Fuzz(std::string_view input) {
  const Denial denial = DecodeDenial(input);
  Require(IsText(ObjectOf(denial)) && IsText(CommandOf(denial)) && IsText(ErrnoOf(denial)),
          "whatever a sandbox names stays text");
  const Result<Class> cls = ParseClass(ClassOf(denial));
  Require(cls ? IndexOf(*cls) == denial.cls : denial.cls >= CF_NO_CLASS,
          "a record shows the class that it has, and no other");
  if (denial.object.kind == CF_OBJECT_PATH && denial.object.numbers[1] == CF_PATH_WHOLE &&
      denial.text.ends_with('/')) {
    Require(AsInARecord(Unescape(ObjectOf(denial))) == denial.text,
            "a whole path can be read back, byte for byte");
  }
}

}  // namespace capfence
