// What `learn` does around the launch of its command.
#pragma once

#include <ctime>

#include "base/fd.h"
#include "cli/parser.h"
#include "client/client.h"

namespace capfence::cli {

class ProfileRecorder {
 public:
  // Fails now if the profile would have nowhere to go.
  static Result<ProfileRecorder> Prepare(const Client& client, const Arguments& arguments);

  // Once the command has ended, and while its sandbox still lives.
  Result<> Write(const Client& client, const std::string& sandbox, bool as_json) const;

 private:
  std::string profile_;
  std::string path_;
  Fd file_;
  uint64_t first_seq_ = 0;
  timespec start_{};
};

}  // namespace capfence::cli
