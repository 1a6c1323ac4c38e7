// The key under which secrets are stored. It has a file of its own, so that a copy of the state
// store gives none of them away.
#pragma once

#include <string>

#include "base/error.h"

namespace capfence {

class SecretsKey {
 public:
  // A file that the operator provides, and that the daemon never writes.
  static Result<SecretsKey> Open(const std::string& path);
  // The daemon's own. If there is none, this makes a key that KeepFile writes.
  static Result<SecretsKey> OpenOrMake(const std::string& path);

  const std::string& bytes() const { return bytes_; }
  // Writes the daemon's own file if it is missing.
  Result<> KeepFile() const;

 private:
  std::string bytes_;
  std::string own_path_;
};

}  // namespace capfence
