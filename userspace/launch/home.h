// Makes a sandbox's own home a place where tools work: git knows the user, and what is granted of
// the real home is found under the same names.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "launch/user.h"

namespace capfence::launch {

struct Home {
  std::string path;
  std::string temporary;  // The folder for TMPDIR.
  bool lasts = false;
  std::map<std::string, std::string> links;  // Their targets, by their paths within the home.
  std::string git_identity;                  // As the text of a configuration file.
};

// Looks at the real home, so call it before entering the sandbox. `granted` are resolved paths.
Home PlanHome(const std::string& scratch, const std::string& lasting,
              const std::vector<std::string>& granted, const std::optional<User>& user);

// Call it inside the sandbox, where no link that an earlier command left there can lead it astray.
// It sets HOME and TMPDIR.
Result<> UseHome(const Home& home);

}  // namespace capfence::launch
