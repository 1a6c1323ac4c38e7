// Checks the hash chain of a log, or of one of its files.
#pragma once

#include <optional>
#include <string>

#include "audit/record.h"

namespace capfence::audit {

struct Flaw {
  uint64_t seq = 0;  // The first record that is wrong or missing, or 0 if that can't be told.
  std::string file;
  uint64_t line = 0;
  std::string problem;  // Follows the record's name in a sentence.
};

struct Verification {
  // These describe the records before the flaw.
  uint64_t first_seq = 0;
  Head head;
  uint64_t files = 0;
  uint64_t torn_lines = 0;
  std::optional<Flaw> flaw;
};

// `known` is the number and hash of a record that the log once ended with. Without it, a log that
// was cut short would pass.
Result<Verification> VerifyLog(const std::string& log, const std::optional<Head>& known = {});
Result<Verification> VerifyFile(const std::string& path);

}  // namespace capfence::audit
