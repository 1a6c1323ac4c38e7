// Reads profiles into a command's own options, as if they had been typed.
#pragma once

#include "cli/command.h"
#include "policy/profile.h"

namespace capfence::cli {

// Lists add up. For an option with one value, the command line wins, then capfence.toml, the
// policy's profiles, and the built-in ones. Afterwards --profile has only the names that the daemon
// can grant by itself.
Result<> ApplyProfiles(const v1::Client& client, const Options& options,
                       ProfileSettings of_project = {});

// The other way round: what has been given, as a profile would have it.
ProfileSettings SettingsOf(const Options& options);

}  // namespace capfence::cli
