#include "kernel/denials.h"
#include "tests/fuzz/target.h"

namespace capfence {

void Fuzz(std::string_view input) {
  const Denial denial = DecodeDenial(input);
  Insist(IsText(ObjectOf(denial)) && IsText(CommandOf(denial)) && IsText(ErrnoOf(denial)),
         "whatever a sandbox names stays text");
  Insist(!ReasonOf(denial).empty() && !ClassOf(denial).empty(),
         "a record has a reason and a class");
}

}  // namespace capfence
