// The options that say what to grant, which several commands share. docs/reference/cli.md calls
// them GRANTS and TERMS.
#pragma once

#include "cli/command.h"
#include "launch/user.h"
#include "policy/class.h"
#include "protocol/sandboxes.h"

namespace capfence::cli {

struct TermsFlags {
  Words except;
  std::string ttl;
  bool no_delegate = false;
};
Options TermsOptions(TermsFlags& flags);

// `classes` are those being granted. ExceptionTexts, in scopes.h, explains `trees`.
Result<protocol::Terms> ReadTerms(const TermsFlags& flags, ClassSet classes,
                                  const Words& trees = {});

struct GrantsFlags {
  std::string group;
  Words profiles, grants, connect, http, secrets, read_only, read_write, tools;
  std::optional<uint64_t> tasks;
  std::string memory, cpus, home;
  bool scratch = false, no_base = false, private_net = false, nested = false, workdir = false;
  TermsFlags terms;
  std::string project;  // No option: the folder of --workdir, if that is not the current one.
  Words exact_paths;    // No option: those of capfence.toml, which were seen to have no link.
};
Options AccessOptions(GrantsFlags& flags);  // Those that can be given to a running sandbox too.
Options GrantsOptions(GrantsFlags& flags);

Result<uint64_t> ParseMemory(std::string_view text);  // In bytes, from such as 512M or 1.5GiB.
Result<uint64_t> ParseCpus(std::string_view text);    // In thousandths.

// --grant, --connect and --http, as the API takes them.
struct GrantTexts {
  Words grants;      // Each CLASS=SCOPE.
  ClassSet classes;  // Every class, if a profile is named.
};
Result<GrantTexts> ExpandGrants(const GrantsFlags& flags);

Result<protocol::Grants> ReadGrants(const GrantsFlags& flags);

// If `name` is empty, the daemon chooses one. The folder of --home is made as `user`.
Result<protocol::CreateRequest> MakeCreateRequest(
    const std::string& name, const GrantsFlags& flags,
    const std::optional<launch::User>& user = std::nullopt);

}  // namespace capfence::cli
