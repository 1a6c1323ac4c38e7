// What capfence changes in a container's config.json, and in the process.json of an exec.
#pragma once

#include "protocol/launch.h"
#include "runtime/record.h"
#include "runtime/spec.h"

namespace capfence::runtime {

// The hooks' first argument, after which comes the record.
inline constexpr std::string_view kOnCreate = "capfence-created";
inline constexpr std::string_view kOnDelete = "capfence-deleted";

// Takes away those of the engines' default privileges that no sandbox has. Any other that a sandbox
// can't have was asked for on purpose, and is an error.
Result<> LimitPrivileges(boost::json::object& process);

// Adds the placeholders of secrets, the certificates, and the way to the capfence command.
void AddEnvironment(boost::json::object& process, const protocol::LaunchTicket& ticket,
                    const std::string& run_dir);

// The host's files that make the capfence command work in any image.
struct InsideFiles {
  std::string program, libraries, mount_list, run_dir;
};
Result<InsideFiles> FindInsideFiles(const std::string& bundle, const std::string& run_dir);
void AddMounts(boost::json::object& spec, const InsideFiles& files);

Result<> AddHooks(boost::json::object& spec, const Record& record);

}  // namespace capfence::runtime
