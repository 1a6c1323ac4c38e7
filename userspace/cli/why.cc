#include "cli/commands.h"

namespace capfence::cli {

Result<Report> Why(const Client&, const Arguments&) { return Fail(Code::kSystem, "TODO"); }
Result<Report> Metrics(const Client&) { return Fail(Code::kSystem, "TODO"); }

}  // namespace capfence::cli
