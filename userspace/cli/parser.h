// The command line, as plain data. Strings are the raw bytes that were given, and an empty one
// was not given.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"

namespace capfence::cli {

enum class Command : uint8_t {
  kHelp,
  kVersion,
  kStatus,
  kDoctor,
  kMetrics,
  kAudit,
  kAuditVerify,
  kWhy,
  kLearn,
  kCheck,
  kPolicyCheck,
  kPolicyDiff,
  kPolicyPublish,
  kPolicyApply,
  kPolicyList,
  kPolicyShow,
  kRun,
  kExec,
  kSandboxCreate,
  kSandboxList,
  kSandboxShow,
  kSandboxDestroy,
  kSandboxSuspend,
  kSandboxResume,
  kSandboxRebind,
  kSandboxVsock,
  kFileRead,
  kFileWrite,
  kProxy,
  kCapMint,
  kCapDelegate,
  kCapRemint,
  kCapRevoke,
  kCapList,
  kCapShow,
  kCapTree,
  kCapVerify,
  kKeyList,
  kKeyRotate,
  kKeyRetire,
  kFleetStatus,
  kFleetRemove,
};

struct TermsFlags {
  std::vector<std::string> except;
  std::string ttl;
  bool no_delegate = false;
};

struct GrantsFlags {
  std::vector<std::string> profiles;
  std::vector<std::string> grants;
  std::vector<std::string> connect;
  std::vector<std::string> read_only;
  std::vector<std::string> read_write;
  std::optional<uint64_t> tasks;
  std::string memory;
  std::string cpus;
  bool scratch = false;
  bool no_base = false;
  bool private_net = false;
};

struct LaunchFlags {
  std::string user;
  std::string enforce_at;
  std::vector<uint64_t> keep_fds;
  std::vector<std::string> env;
  std::vector<std::string> env_files;
  bool keep_env = false;
  std::vector<std::string> command;
};

struct Arguments {
  Command command = Command::kHelp;
  std::string help;

  std::string sandbox;  // NAME, or the value of --name, --to, --for or --sandbox.
  std::vector<std::string> sandboxes;
  std::string group;
  std::string host;
  std::string file;
  std::string capability;  // TOKEN or ID.
  std::string cls;
  std::string format;
  std::string profile = "learned";
  std::string object;
  std::vector<std::string> scopes;
  std::string pin_dir = "/sys/fs/bpf/capfence";
  std::optional<uint64_t> epoch;
  std::optional<uint64_t> if_epoch;
  std::optional<uint64_t> after;
  std::optional<uint64_t> key;
  std::optional<uint64_t> cid;
  std::optional<uint64_t> port;
  bool unbind = false;
  bool append = false;
  bool force = false;
  bool keep_filters = false;
  bool remint = false;
  bool follow = false;
  bool dot = false;

  GrantsFlags grants;
  TermsFlags terms;
  LaunchFlags launch;
};

// `words` leaves out the program's name. Fails with `bad_request`.
Result<Arguments> ParseArguments(std::span<const std::string> words);

// These two decide how a failure is reported, so they work on a line that does not parse.
bool WantsJson(std::span<const std::string> words);
bool IsLaunch(std::span<const std::string> words);

}  // namespace capfence::cli
