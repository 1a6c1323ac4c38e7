#include "daemon/sandbox_listeners.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
// This one needs the C library's socket types first.
#include <linux/vm_sockets.h>

#include "base/paths.h"
#include "base/text.h"

namespace capfence {
namespace {

constexpr std::array kServices = {GuestService::kApi, GuestService::kProxy, GuestService::kFiles};

// A guest that has the CID already would start to act as a sandbox that is not its own.
Result<> CheckUnused(uint64_t cid) {
  constexpr unsigned long kSetGuestCid = _IOW(0xaf, 0x60, uint64_t);  // linux/vhost.h is not C++.
  const Fd device(open("/dev/vhost-vsock", O_RDWR | O_CLOEXEC));
  if (!device) return FailErrno("open /dev/vhost-vsock, of the module vhost_vsock");
  if (ioctl(device.get(), kSetGuestCid, &cid) == 0) return {};
  if (errno != EADDRINUSE) return FailErrno("try CID {}", cid);
  return Fail(Code::kNameTaken, "a running guest has CID {}: bind it before its VMM starts", cid);
}

// A sandbox may be able to write to the folder, so no symlink is followed, and only a socket is
// ever removed.
class SocketFile {
 public:
  // A VMM forwards a guest's connection to `port` to the socket VSOCK_PATH_PORT.
  static Result<SocketFile> At(const std::string& vsock_path, uint32_t port) {
    const std::string path = fmt::format("{}_{}", vsock_path, port);
    const size_t slash = path.rfind('/');
    CF_ASSIGN(Fd folder, OpenFolderExactly(path.substr(0, std::max<size_t>(slash, 1))));
    return SocketFile(std::move(folder), path);
  }

  void Remove() const {
    struct stat file{};
    if (lstat(ProcPath().c_str(), &file) == 0 && S_ISSOCK(file.st_mode)) unlink(ProcPath().c_str());
  }

  // Anyone may connect: the hooks record who did, and that decides who is served.
  Result<> Bind(const Fd& listener) const {
    sockaddr_un address{.sun_family = AF_UNIX};
    if (ProcPath().size() >= sizeof(address.sun_path)) {
      return Fail(Code::kBadRequest, "the name of {} is too long for a socket", Quote(path_));
    }
    ProcPath().copy(address.sun_path, sizeof(address.sun_path));
    Remove();
    const mode_t mask = umask(0);
    const bool bound =
        bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0;
    umask(mask);
    if (!bound || listen(listener.get(), SOMAXCONN) != 0)
      return FailErrno("listen on {}", Quote(path_));
    return {};
  }

 private:
  SocketFile(Fd folder, std::string path) : folder_(std::move(folder)), path_(std::move(path)) {}
  std::string ProcPath() const {
    return fmt::format("/proc/self/fd/{}{}", folder_.get(), path_.substr(path_.rfind('/')));
  }

  Fd folder_;
  std::string path_;
};

}  // namespace

SandboxListeners::SandboxListeners(boost::asio::io_context& io, Backend& backend,
                                   const BpfKernel& kernel, const DaemonOptions& options,
                                   Server agent_api)
    : io_(io),
      state_(backend.controller.state),
      callers_(kernel.callers()),
      brokers_(io, backend, callers_, program_, options),
      ports_(io, backend.controller, callers_, brokers_, options.proxy_port),
      taps_(io, state_, kernel, brokers_, options.run_dir + "/tap-networks"),
      file_workers_(backend, program_, options.run_dir + "/agent.sock"),
      agent_api_(std::move(agent_api)),
      vsock_port_(static_cast<uint32_t>(options.vsock_port)) {
  for (const GuestService service : kServices)
    state_.listeners.guest_ports.push_back(GuestPort(service));
  const auto warn = [](const Error& error) { spdlog::warn("{}", error.detail); };
  for (const Sandbox* sandbox : state_.graph.LiveSandboxes()) OpenVsock(*sandbox).map_error(warn);
}

cf_caller SandboxListeners::CallerOn(int connection) const {
  sockaddr_vm peer{};
  socklen_t size = sizeof(peer);
  getpeername(connection, reinterpret_cast<sockaddr*>(&peer), &size);
  if (peer.svm_family != AF_VSOCK) return callers_.OnUnix(connection);
  const auto bound = cids_.find(peer.svm_cid);
  const Sandbox* sandbox = bound != cids_.end() ? Live(bound->second) : nullptr;
  if (sandbox == nullptr || sandbox->vsock.cid != peer.svm_cid) return {};
  return {sandbox->id, sandbox->epoch, 0, "vsock"};
}

Watch SandboxListeners::WatchGuests(Fd listener, GuestService service) {
  return WatchListener(io_, std::move(listener), [this, service](Fd connection) {
    const cf_caller caller = CallerOn(connection.get());
    if (service == GuestService::kApi)
      return agent_api_(std::move(connection), IdentifyAgent(state_.graph, caller));
    service == GuestService::kProxy ? brokers_.Serve(connection, {caller})
                                    : file_workers_.Serve(connection, caller);
  });
}

Result<> SandboxListeners::OpenForCids() {
  if (!cid_listeners_.empty()) return {};
  std::vector<Watch> watches;
  for (const GuestService service : kServices) {
    const sockaddr_vm address{
        .svm_family = AF_VSOCK, .svm_port = GuestPort(service), .svm_cid = VMADDR_CID_ANY};
    Fd listener(socket(AF_VSOCK, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (!listener ||
        bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0 ||
        listen(listener.get(), SOMAXCONN) != 0) {
      return FailErrno("listen on vsock port {}", address.svm_port);
    }
    watches.push_back(WatchGuests(std::move(listener), service));
  }
  cid_listeners_ = std::move(watches);
  return {};
}

// It binds the sockets anew each time, since a jailer may have cleared the folder.
Result<> SandboxListeners::OpenForPath(const Sandbox& sandbox) {
  auto& [owner, watches] = paths_[sandbox.vsock.path] = {sandbox.id, {}};
  for (const GuestService service : kServices) {
    CF_ASSIGN(const SocketFile file, SocketFile::At(sandbox.vsock.path, GuestPort(service)));
    Fd listener(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
    CF_TRY(callers_.Reserve(listener.get(), sandbox.id));
    CF_TRY(file.Bind(listener));
    watches.push_back(WatchGuests(std::move(listener), service));
  }
  return {};
}

Result<> SandboxListeners::OpenVsock(const Sandbox& sandbox) {
  maintained_at_ = 0;
  if (!sandbox.vsock.path.empty()) return OpenForPath(sandbox);
  if (sandbox.vsock.cid == 0) return {};
  if (Live(sandbox.id)->vsock.cid != sandbox.vsock.cid) CF_TRY(CheckUnused(sandbox.vsock.cid));
  CF_TRY(state_.mirror.maps().DescribeVsock());
  cids_[sandbox.vsock.cid] = sandbox.id;
  return OpenForCids();
}

void SandboxListeners::Maintain() {
  program_.Reap();
  ports_.Maintain();
  taps_.Maintain();
  if (std::exchange(maintained_at_, state_.graph.fence()) == state_.graph.fence()) return;
  std::erase_if(cids_, [&](const auto& entry) {
    return Live(entry.second) == nullptr || Live(entry.second)->vsock.cid != entry.first;
  });
  if (cids_.empty()) cid_listeners_.clear();
  std::erase_if(paths_, [&](const auto& entry) {
    const Sandbox* sandbox = Live(entry.second.first);
    if (sandbox != nullptr && sandbox->vsock.path == entry.first) return false;
    for (const GuestService service : kServices) {
      if (const auto file = SocketFile::At(entry.first, GuestPort(service))) file->Remove();
    }
    return true;
  });
}

}  // namespace capfence
