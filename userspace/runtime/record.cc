#include "runtime/record.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <boost/crc.hpp>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <filesystem>

#include "base/fd.h"
#include "base/files.h"
#include "base/text.h"
#include "protocol/json.h"

namespace capfence::runtime {
namespace {

constexpr const char* kRecordFolder = "/run/capfence-runtime";

}  // namespace

// An id is unique only within one --root.
std::string RecordFileFor(const CommandLine& line) {
  constexpr size_t kMostOfId = 128;
  const std::string whole = line.root + "/" + line.id;
  boost::crc_32_type sum;
  sum.process_bytes(whole.data(), whole.size());
  return fmt::format("{}/{}-{:08x}", kRecordFolder, line.id.substr(0, kMostOfId), sum.checksum());
}

std::optional<Record> FindRecord(const CommandLine& line) {
  if (line.id.empty() || line.id.find('/') != std::string::npos) return std::nullopt;
  Result<Record> record = ReadFile(RecordFileFor(line)).and_then(DecodeRecord);
  return record ? std::optional(std::move(*record)) : std::nullopt;
}

std::string EncodeRecord(const Record& record) {
  Record escaped = record;
  for (std::string* path : {&escaped.file, &escaped.bundle, &escaped.runtime, &escaped.run_dir})
    *path = Escape(*path);
  return boost::json::serialize(protocol::ToJson(escaped));
}

Result<Record> DecodeRecord(std::string_view text) {
  boost::json::error_code error;
  auto record = protocol::FromJson<Record>(boost::json::parse(text, error));
  if (record.container == 0) return Fail(Code::kBadRequest, "that is no record of a container");
  for (std::string* path : {&record.file, &record.bundle, &record.runtime, &record.run_dir})
    *path = Unescape(*path);
  return record;
}

Result<> SaveRecord(const Record& record) {
  CF_TRY(MakeDirectories(kRecordFolder, 0700));
  return WriteWithoutSync(record.file, EncodeRecord(record));
}

void RemoveRecord(const Record& record) {
  if (ReadFile(record.file).value_or("") == EncodeRecord(record)) unlink(record.file.c_str());
  for (const char* name : {"/config.json", "/mounts"}) unlink((record.bundle + name).c_str());
  rmdir(record.bundle.c_str());
}

Result<> WriteWithoutSync(const std::string& path, std::string_view bytes, mode_t mode) {
  const Fd file(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, mode));
  if (!file || fchmod(file.get(), mode) != 0) return FailErrno("write {}", Quote(path));
  return WriteAll(file.get(), Quote(path), bytes);
}

}  // namespace capfence::runtime
