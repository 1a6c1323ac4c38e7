#include "runtime/amendments.h"

#include <dlfcn.h>

#include <algorithm>
#include <filesystem>

#include "base/text.h"
#include "launch/container_paths.h"
#include "launch/secrets.h"
#include "runtime/settings.h"

namespace capfence::runtime {
namespace {

// As CF_KEPT_PRIVILEGES, which the hooks hold a container to whatever this does.
constexpr std::string_view kKept[] = {
    "CAP_CHOWN",  "CAP_DAC_OVERRIDE", "CAP_FOWNER",  "CAP_FSETID",           "CAP_KILL",
    "CAP_SETGID", "CAP_SETUID",       "CAP_SETPCAP", "CAP_NET_BIND_SERVICE", "CAP_NET_RAW"};
constexpr std::string_view kTakenAway[] = {"CAP_AUDIT_WRITE", "CAP_MKNOD", "CAP_SETFCAP",
                                           "CAP_SYS_CHROOT"};

class Environment {
 public:
  explicit Environment(boost::json::array& entries) : entries_(entries) {}

  std::string Get(const std::string& name) const {
    std::string value;
    for (const boost::json::value& entry : entries_) {
      if (Is(name, entry)) value = entry.get_string().subview(name.size() + 1);
    }
    return value;
  }
  void Set(const std::string& name, const std::string& value) {
    const auto removed = std::ranges::remove_if(entries_, std::bind_front(Is, name));
    entries_.erase(removed.begin(), removed.end());
    entries_.emplace_back(name + "=" + value);
  }
  // Unless it has that part already.
  void Append(const std::string& name, const char* separator, const std::string& part) {
    const std::string value = Get(name);
    if (value.find(part) == std::string::npos)
      Set(name, value.empty() ? part : value + separator + part);
  }

 private:
  static bool Is(const std::string& name, const boost::json::value& entry) {
    return entry.is_string() && entry.get_string().starts_with(name + "=");
  }

  boost::json::array& entries_;
};

// In a user namespace, a folder can be bound only with the mounts beneath it.
void AddBind(boost::json::object& spec, const std::string& source, const std::string& destination) {
  ListAt(spec, "mounts")
      .push_back({{"destination", destination},
                  {"type", "bind"},
                  {"source", source},
                  {"options", {"rbind", "ro", "nosuid", "nodev"}}});
}

}  // namespace

// Without the field, an exec has its container's, and a container has none.
Result<> LimitPrivileges(boost::json::object& process) {
  if (!process.contains("capabilities") || process["capabilities"].is_null()) return {};
  for (auto& set : ObjectAt(process, "capabilities")) {
    if (!set.value().is_array()) continue;
    boost::json::array kept;
    for (const boost::json::value& privilege : set.value().get_array()) {
      const std::string name = privilege.is_string() ? std::string(privilege.get_string()) : "";
      if (std::ranges::count(kKept, name) > 0) {
        kept.push_back(privilege);
      } else if (std::ranges::count(kTakenAway, name) == 0) {
        return Fail(Code::kForbidden,
                    "a container can't have {}, which reaches outside a sandbox: leave out "
                    "--privileged and --cap-add",
                    Quote(name));
      }
    }
    set.value() = std::move(kept);
  }
  return {};
}

void AddEnvironment(boost::json::object& process, const protocol::LaunchTicket& ticket,
                    const std::string& run_dir) {
  Environment environment(ListAt(process, "env"));
  if (!environment.Get("PATH").empty())
    environment.Append("PATH", ":", launch::kInsideProgramFolder);
  if (run_dir != kDefaultRunDir) environment.Set("CAPFENCE_RUN_DIR", run_dir);
  if (ticket.read_only_git_config.value_or(false) && environment.Get("GIT_CONFIG_COUNT").empty()) {
    for (const auto& [name, value] : launch::WithoutGitTracking()) environment.Set(name, value);
  }
  if (!ticket.trust_dir) return;
  const std::string java = "JAVA_TOOL_OPTIONS";
  unsetenv(java.c_str());  // The engine's own is not the container's.
  for (const auto& [name, value] : launch::SecretVariables(
           ticket.placeholders.value_or(launch::Placeholders()), Unescape(*ticket.trust_dir))) {
    name == java ? environment.Append(name, " ", value) : environment.Set(name, value);
  }
}

Result<InsideFiles> FindInsideFiles(const std::string& bundle, const std::string& run_dir) {
  namespace fs = std::filesystem;
  CF_ASSIGN(const fs::path own, OwnPath());
  Dl_info library{};
  dladdr(dlsym(RTLD_DEFAULT, "gnu_get_libc_version"), &library);
  InsideFiles files{own.parent_path() / CAPFENCE_BROKER_DIR / "capfence-inside",
                    library.dli_fname != nullptr ? library.dli_fname : "libc", bundle + "/mounts",
                    run_dir};
  for (std::string* path : {&files.program, &files.libraries, &files.run_dir}) {
    std::error_code error;
    const std::string real = fs::canonical(*path, error);
    // Without its folder no daemon runs, and the request to it will say so.
    if (error && path != &files.run_dir)
      return MakeSystemFailure(error.value(), "find " + Quote(*path));
    if (!error) *path = real;
  }
  files.libraries = fs::path(files.libraries).parent_path();
  return files;
}

// The daemon's whole folder is mounted, since it makes its socket anew at each start. The hooks
// keep a sandbox from all of it but that socket and its certificates.
void AddMounts(boost::json::object& spec, const InsideFiles& files) {
  const bool has_hosts_devices = std::ranges::any_of(ListAt(spec, "mounts"), [](const auto& mount) {
    return TextIn(mount, "destination") == "/dev" && TextIn(mount, "type") != "tmpfs";
  });
  AddBind(spec, files.run_dir, files.run_dir);
  if (has_hosts_devices) return;
  AddBind(spec, files.program, std::string(launch::kInsideProgramFolder) + "/capfence");
  AddBind(spec, files.libraries, launch::kInsideLibraries);
  AddBind(spec, files.mount_list, launch::kInsideMountList);
}

Result<> AddHooks(boost::json::object& spec, const Record& record) {
  CF_ASSIGN(const std::string own, OwnPath());
  for (const auto& [moment, word] :
       {std::pair("createRuntime", kOnCreate), {"poststop", kOnDelete}}) {
    ListAt(ObjectAt(spec, "hooks"), moment)
        .push_back({{"path", own}, {"args", {"capfence-runtime", word, EncodeRecord(record)}}});
  }
  return {};
}

}  // namespace capfence::runtime
