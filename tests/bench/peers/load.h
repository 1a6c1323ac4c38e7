// The files, grants and policy that every system is given.
#pragma once

#include <string>
#include <vector>

#include "policy/scope.h"
#include "tests/guest/harness/process.h"

namespace capfence::test {

inline constexpr uint16_t kSinkPort = 9000;

struct Load {
  // Makes a git repository of `files` files, with a C project in it.
  explicit Load(size_t files);

  // With the base profile.
  std::vector<Grant> AllGrants() const;

  std::string root = MakeTemporaryDirectory();
  std::string work = root + "/work";
  // Each has seven names, and they are beneath different grants.
  std::string file = work + "/src/lib/core/file.txt";
  std::string other_file = root + "/data/set/raw/part/rows.csv";
  Strings grants;
  std::string policy;
};

}  // namespace capfence::test
