// For `learn`: reads what a command has used from the audit log, and writes it as a profile.
#pragma once

#include <capfence/v1/client.h>

#include <ctime>
#include <string>

#include "base/error.h"
#include "base/fd.h"

namespace capfence::cli {

class ProfileRecorder {
 public:
  // Call it before the launch. It opens `path` at once, so that a bad one fails before the command
  // runs. An empty `path` stands for standard output.
  static Result<ProfileRecorder> Prepare(const v1::Client& client, const std::string& profile,
                                         const std::string& path);

  // Call it after the command has ended, while its sandbox still exists.
  Result<> Write(const v1::Client& client, const std::string& sandbox, bool as_json) const;

 private:
  std::string profile_;
  std::string path_;
  Fd file_;
  uint64_t first_seq_ = 0;
  timespec start_{};
};

}  // namespace capfence::cli
