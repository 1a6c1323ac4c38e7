#include "runtime/commands.h"

#include <sys/stat.h>
#include <unistd.h>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <filesystem>
#include <set>
#include <sstream>

#include "base/encoding.h"
#include "base/files.h"
#include "base/inside.h"
#include "base/text.h"
#include "client/call.h"
#include "kernel/entry.h"
#include "launch/inheritance.h"
#include "runtime/amendments.h"
#include "runtime/mounts.h"
#include "runtime/podman_image.h"
#include "runtime/settings.h"

namespace capfence::runtime {
namespace {

v1::Client DaemonAt(const std::string& run_dir) {
  return v1::Client(v1::Options().Socket(run_dir + "/admin.sock"));
}

// A rootless engine is root only in its own user namespace.
Result<> CheckIsHostsRoot() {
  std::istringstream map(ReadFile("/proc/self/uid_map").value_or("0 0"));
  uint64_t inside = 0;
  uint64_t outside = 0;
  map >> inside >> outside;
  if (IsInSandbox()) return Fail(Code::kForbidden, "a sandbox can't start a container");
  if (geteuid() == 0 && outside == 0) return {};
  return Fail(Code::kForbidden, "a rootless container can't be enforced: run the engine as root");
}

// The runtime passes on those of systemd's socket activation, and then the preserved ones.
std::vector<int> DescriptorsOf(const CommandLine& line) {
  constexpr size_t kMostOfSystemd = 64;
  const size_t more =
      line.preserved_descriptors +
      std::min<size_t>(ParseUnsigned(launch::Variable("LISTEN_FDS")).value_or(0), kMostOfSystemd);
  std::set<int> extra;
  for (int fd = STDERR_FILENO + 1; std::cmp_less_equal(fd, STDERR_FILENO + more); ++fd) {
    if (launch::IsInherited(fd)) extra.insert(fd);
  }
  return launch::DescriptorsToKeep(extra);
}

// It tries again if the sandbox moves to another epoch between the daemon's reply and the entry.
Result<protocol::LaunchTicket> Enter(const Record& record, const CommandLine& line) {
  constexpr int kAttempts = 20;
  const v1::Client daemon = DaemonAt(record.run_dir);
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    CF_ASSIGN(auto reply,
              Call(daemon, protocol::kLaunch, {{record.sandbox}, {}, record.container}));
    CF_ASSIGN(const bool entered,
              EnterAsRuntime({static_cast<uint32_t>(reply.pass)}, DescriptorsOf(line),
                             DecodeBase64Url(reply.filter.value_or("")).value_or("")));
    if (entered) return reply;
  }
  return Fail(Code::kSystem, "sandbox {} changed during each of {} attempts to enter it",
              record.sandbox, kAttempts);
}

Words WithProgram(const std::string& program, Words words) {
  words.insert(words.begin(), program);
  return words;
}

// The amended config.json goes in a new folder of the bundle, and the engine's own stays as it is.
Result<> Amend(const CommandLine& line, const std::string& bundle, Record& record) {
  CF_ASSIGN(boost::json::object spec, ReadJsonObject(std::filesystem::path(bundle) / line.config));
  protocol::ContainerRequest request{Escape(line.id)};
  CF_TRY(CheckEnforceable(spec));
  CF_TRY(ReadAnnotations(spec, bundle, request));
  CF_TRY(LimitPrivileges(ObjectAt(spec, "process")));
  CF_ASSIGN(const launch::MountList mounts, ReadMounts(spec, bundle, request));
  if (request.sandbox || request.group ||
      request.profiles.size() + request.connect.size() + request.secrets.size() > 0)
    CF_TRY(CheckImageChoosesNothing(bundle, Unescape(request.root)));
  CF_ASSIGN(const InsideFiles files, FindInsideFiles(record.bundle, record.run_dir));
  for (const std::string& volume : request.read_write) {
    // The hooks would take it for the mount that is the container's own.
    if (IdOfFile(Unescape(volume)) == IdOfFile(files.program))
      return Fail(Code::kForbidden, "{} is capfence's own, and can't be a volume", Quote(volume));
  }
  CF_TRY(WriteWithoutSync(files.mount_list, launch::EncodeMountList(mounts), 0444));
  request.own_files.insert(request.own_files.end(),
                           {Escape(files.program), Escape(files.mount_list)});

  CF_ASSIGN(const auto created,
            Call(DaemonAt(record.run_dir), protocol::kCreateContainer, request));
  record.run_dir = files.run_dir;
  record.sandbox = created.sandbox;
  record.container = created.container;
  CF_ASSIGN(const protocol::LaunchTicket ticket, Enter(record, line));
  AddEnvironment(ObjectAt(spec, "process"), ticket, record.run_dir);
  AddMounts(spec, files);
  CF_TRY(AddHooks(spec, record));
  return WriteWithoutSync(record.bundle + "/config.json", boost::json::serialize(spec));
}

Result<Words> PrepareCreate(CommandLine line) {
  CF_ASSIGN(const Settings settings, ReadSettings());
  std::error_code error;
  const std::string bundle = std::filesystem::canonical(line.bundle, error);
  if (error) return MakeSystemFailure(error.value(), "find the bundle " + Quote(line.bundle));
  Record record{RecordFileFor(line), bundle + "/capfence-XXXXXX", settings.runtime,
                settings.run_dir};
  // A container with a user namespace mounts a file from there.
  if (mkdtemp(record.bundle.data()) == nullptr || chmod(record.bundle.c_str(), 0711) != 0)
    return FailErrno("make a folder in the bundle {}", Quote(bundle));
  if (Result<> amended = Amend(line, bundle, record); !amended) {
    RemoveRecord(record);
    return Failure(std::move(amended.error()));
  }
  line.words.insert(line.words.begin() + static_cast<ptrdiff_t>(line.after_verb),
                    {"--bundle", record.bundle});
  return WithProgram(record.runtime, std::move(line.words));
}

// With no process.json, the runtime takes the environment and the privileges from config.json. An
// engine writes that file for this one exec.
Result<Words> PrepareExec(CommandLine line) {
  const std::optional<Record> record = FindRecord(line);
  if (!record)
    return Fail(Code::kNotFound, "capfence-runtime has started no container {}", Quote(line.id));
  boost::json::object process;
  if (!line.process.empty()) {
    CF_ASSIGN(process, ReadJsonObject(line.process));
    CF_TRY(LimitPrivileges(process));
  }
  CF_ASSIGN(const protocol::LaunchTicket ticket, Enter(*record, line));
  AddEnvironment(process, ticket, record->run_dir);
  if (!line.process.empty())
    CF_TRY(WriteWithoutSync(line.process, boost::json::serialize(process)));
  return WithProgram(record->runtime, std::move(line.words));
}

}  // namespace

Result<Words> PrepareCommand(CommandLine line) {
  if (line.verb != Verb::kOther) {
    CF_TRY(CheckIsHostsRoot());
    return (line.verb == Verb::kCreate ? PrepareCreate : PrepareExec)(std::move(line));
  }
  if (const std::optional<Record> record = FindRecord(line))
    return WithProgram(record->runtime, std::move(line.words));
  CF_ASSIGN(const Settings settings, ReadSettings());
  return WithProgram(settings.runtime, std::move(line.words));
}

// The runtime has accepted the id by now, so no running container has it.
Result<> OnCreate(std::string_view text) {
  CF_ASSIGN(const Record record, DecodeRecord(text));
  CF_ASSIGN(const std::string input, ReadAll(STDIN_FILENO, "the container's state"));
  boost::json::error_code error;
  const boost::json::value state = boost::json::parse(input, error);
  const auto pid = FieldIn(state, "pid").to_number<uint64_t>(error);
  if (error) return Fail(Code::kBadRequest, "the runtime gave no pid of the container");
  CF_TRY(SaveRecord(record));
  CF_TRY(Call(DaemonAt(record.run_dir), protocol::kStartContainer,
              {record.container, pid, Escape(TextIn(state, "id"))}));
  return {};
}

Result<> OnDelete(std::string_view record) { return DecodeRecord(record).map(RemoveRecord); }

}  // namespace capfence::runtime
