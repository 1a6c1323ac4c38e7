// What later commands need to know of a container. It is a file of the runtime's own, since `kill`
// and `delete` must work while the daemon is down.
#pragma once

#include <optional>

#include "protocol/operation.h"
#include "runtime/command_line.h"

namespace capfence::runtime {

struct Record {
  std::string file;    // Where it is kept.
  std::string bundle;  // The folder that has the amended config.json.
  std::string runtime, run_dir, sandbox;
  uint64_t container = 0;
};
BOOST_DESCRIBE_STRUCT(Record, (), (file, bundle, runtime, run_dir, sandbox, container))

std::string RecordFileFor(const CommandLine& line);
std::optional<Record> FindRecord(const CommandLine& line);

std::string EncodeRecord(const Record& record);
Result<Record> DecodeRecord(std::string_view text);
Result<> SaveRecord(const Record& record);
void RemoveRecord(const Record& record);  // And its bundle.

// Unlike ReplaceFile it does not wait for the disk, since no container outlives a
// power loss.
Result<> WriteWithoutSync(const std::string& path, std::string_view bytes, mode_t mode = 0600);

}  // namespace capfence::runtime
