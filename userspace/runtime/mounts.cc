#include "runtime/mounts.h"

#include <algorithm>
#include <filesystem>

#include "base/files.h"
#include "base/text.h"
#include "runtime/tmpfs_copies.h"

namespace capfence::runtime {
namespace {

namespace fs = std::filesystem;

Result<fs::path> ResolveSource(const std::string& bundle, const std::string& path) {
  std::error_code error;
  fs::path real = fs::canonical(fs::path(bundle) / path, error);
  if (error) return MakeSystemFailure(error.value(), "find " + Quote(path) + " on the host");
  return real;
}

// Each engine keeps these in a folder that is named for the container or its pod. The destination
// alone would not do: a tenant can mount any file at /etc/hosts.
bool IsEnginesFile(const fs::path& source, const std::string& destination,
                   const protocol::Strings& ids) {
  constexpr std::pair<std::string_view, std::string_view> kFiles[] = {
      {"/etc/hosts", "hosts"},       {"/etc/hosts", "etc-hosts"},
      {"/etc/hostname", "hostname"}, {"/etc/resolv.conf", "resolv.conf"},
      {"/dev/shm", "shm"},           {"/run/.containerenv", ".containerenv"}};
  fs::path folder = source.parent_path();
  if (folder.filename() == "userdata" || folder.filename() == "mounts")
    folder = folder.parent_path();
  return std::ranges::count(ids, folder.filename().native()) > 0 &&
         std::ranges::any_of(kFiles, [&](const auto& file) {
           return file.first == destination && file.second == source.filename().native();
         });
}

// Of `ro` and `rw`, the last counts.
bool IsReadOnly(const boost::json::array& options) {
  bool read_only = false;
  for (const boost::json::value& option : options) {
    if (option == "ro" || option == "rro" || option == "rw") read_only = option != "rw";
  }
  return read_only;
}

Result<std::string> HostNodeOf(const boost::json::value& device) {
  boost::json::error_code ignored;
  const std::string in_sys =
      fmt::format("/sys/dev/{}/{}:{}/uevent", TextIn(device, "type") == "b" ? "block" : "char",
                  FieldIn(device, "major").to_number<uint64_t>(ignored),
                  FieldIn(device, "minor").to_number<uint64_t>(ignored));
  constexpr std::string_view kKey = "DEVNAME=";
  const std::string facts = ReadFile(in_sys).value_or("");
  const size_t start = facts.find(kKey);
  if (start == std::string::npos) return TextIn(device, "path");  // NVIDIA's have no entry there.
  return "/dev/" + facts.substr(start + kKey.size(), facts.find('\n', start) - start - kKey.size());
}

Result<> BindDevices(boost::json::object& spec) {
  const boost::json::array devices = std::exchange(ListAt(ObjectAt(spec, "linux"), "devices"), {});
  for (const boost::json::value& device : devices) {
    CF_ASSIGN(const std::string node, HostNodeOf(device));
    ListAt(spec, "mounts")
        .push_back({{"destination", TextIn(device, "path")},
                    {"type", "bind"},
                    {"source", node},
                    {"options", {"bind", "rw"}}});
  }
  return {};
}

// Gives the mount's path on the host.
Result<std::string> ReadMount(boost::json::value& mount, const std::string& destination,
                              const std::string& bundle, const protocol::Strings& ids,
                              protocol::ContainerRequest& request) {
  const std::string type = TextIn(mount, "type");
  const boost::json::array& options = ListIn(mount, "options");
  if (type != "bind" &&
      std::ranges::count(options, "bind") + std::ranges::count(options, "rbind") == 0) {
    if (type == "proc") return "/proc";
    if (type == "sysfs") return "/sys";
    if (type == "cgroup" || type == "cgroup2") return "/sys/fs/cgroup";
    if (type == "tmpfs" || type == "devpts" || type == "mqueue") return "";
    return Fail(Code::kBadRequest,
                "the mount at {} is of type {}, whose files would have no path on the host to be "
                "judged by: mount it on the host, and give that as a volume",
                Quote(destination), Quote(type));
  }
  CF_ASSIGN(const fs::path source, ResolveSource(bundle, TextIn(mount, "source")));
  std::error_code ignored;
  protocol::Strings& list = IsEnginesFile(source, destination, ids) ? request.own_files
                            : fs::is_socket(source, ignored)        ? request.sockets
                            : IsReadOnly(options)                   ? request.read_only
                                                                    : request.read_write;
  list.push_back(Escape(source.native()));
  mount.get_object()["source"] = source.native();
  return source.native();
}

protocol::Strings IdsOf(boost::json::object& spec, const protocol::ContainerRequest& request) {
  protocol::Strings ids = {request.id};
  for (const char* key : {"io.kubernetes.cri.sandbox-id", "io.kubernetes.cri.sandbox-uid"}) {
    if (request.kubernetes_namespace) ids.push_back(TextIn(ObjectAt(spec, "annotations"), key));
  }
  std::erase(ids, "");
  return ids;
}

}  // namespace

Result<launch::MountList> ReadMounts(boost::json::object& spec, const std::string& bundle,
                                     protocol::ContainerRequest& request) {
  const std::string written = TextIn(spec["root"], "path");
  if (written.empty())
    return Fail(Code::kBadRequest, "the container's config.json has no root.path");
  CF_ASSIGN(const fs::path root, ResolveSource(bundle, written));
  ObjectAt(spec, "root")["path"] = root.native();
  request.root = Escape(root.native());
  CF_TRY(BindDevices(spec));
  launch::MountList mounts = {{"/", root}};
  const protocol::Strings ids = IdsOf(spec, request);
  TmpfsCopies copies(root);
  for (boost::json::value& mount : ListAt(spec, "mounts")) {
    const std::string destination =
        ("/" / fs::path(TextIn(mount, "destination")) / ".").lexically_normal().parent_path();
    CF_ASSIGN(std::string on_host, ReadMount(mount, destination, bundle, ids, request));
    mount.get_object()["destination"] = destination;
    boost::json::array& options = ListAt(mount.get_object(), "options");
    if (!copies.IsSafeAt(destination) || TextIn(mount, "type") != "tmpfs") {
      const auto removed = std::ranges::remove(options, boost::json::value("tmpcopyup"));
      options.erase(removed.begin(), removed.end());
    }
    // The cgroups are mounted within sysfs, which has been counted.
    if (!on_host.empty() && !(on_host == "/sys/fs/cgroup" && destination == on_host) &&
        std::ranges::count(request.own_files, Escape(on_host)) == 0)
      copies.AddHostMount(destination);
    mounts.emplace_back(destination, std::move(on_host));
  }
  return mounts;
}

}  // namespace capfence::runtime
