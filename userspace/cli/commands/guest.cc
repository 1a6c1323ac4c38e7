// `sandbox vsock` on the host, and the commands for a microVM's guest.
#include <sys/socket.h>

#include <filesystem>
#include <thread>

#include "base/text.h"
#include "broker/wire.h"
#include "cli/commands.h"
#include "launch/user.h"

namespace capfence::cli {
namespace {

Result<VsockAddress> AddressOf(GuestService service) {
  const std::optional<VsockAddress> host = Client::HostOfGuest();
  if (host) return VsockAddress{host->cid, host->port + static_cast<uint32_t>(service)};
  return Fail(Code::kBadRequest,
              "this is for a microVM's guest; there, set CAPFENCE_SOCKET=vsock:2:{}",
              kDefaultVsockPort);
}

Result<v1::Client> FileClient() {
  CF_ASSIGN(const VsockAddress address, AddressOf(GuestService::kFiles));
  return v1::Client(v1::Options().Socket(FormatVsock(address)));
}

}  // namespace

Result<Report> BindVsock(const Client& client, const Arguments& arguments) {
  if (int{arguments.cid.has_value()} + int{!arguments.file.empty()} + int{arguments.unbind} != 1) {
    return Fail(Code::kBadRequest, "give one of --cid, --path and --none");
  }
  CF_ASSIGN(const std::optional<User> user, ChooseUser(arguments.launch.user));
  v1::VsockBinding request;
  if (user) request.User(user->uid, user->gid);
  if (!user && !arguments.unbind) {
    return Fail(Code::kBadRequest,
                "give --user, as whom the guest uses host files: the one that the VMM runs as");
  }
  if (arguments.cid) request.Cid(*arguments.cid);
  if (!arguments.file.empty())
    request.Path(Escape(std::filesystem::absolute(arguments.file).string()));
  CF_ASSIGN(const v1::Sandbox sandbox,
            Unwrap(client.typed().BindVsock(arguments.sandbox, request)));
  std::string text = fmt::format("{} {} at fence {}.\n", arguments.unbind ? "Unbound" : "Bound",
                                 Printable(sandbox.name()), sandbox.fence().value_or(0));
  if (!arguments.unbind) {
    text += fmt::format("In its guest: export CAPFENCE_SOCKET=vsock:2:{}\n",
                        sandbox.vsock_port().value_or(0));
  }
  return Report{JsonOf(sandbox), text};
}

Result<> ReadHostFile(const Arguments& arguments) {
  CF_ASSIGN(const v1::Client files, FileClient());
  for (size_t offset = 0;;) {
    const Target target =
        Target("/v1/files").Segment(arguments.file).Query("offset", std::to_string(offset));
    CF_ASSIGN(const std::string part, Unwrap(files.Fetch(target.text())));
    CF_TRY(Print(part));
    if (part.empty()) return {};
    offset += part.size();
  }
}

// What comes down a pipe goes out as it comes.
Result<Report> WriteHostFile(const Arguments& arguments) {
  CF_ASSIGN(const v1::Client files, FileClient());
  const std::string target = Target("/v1/files").Segment(arguments.file).text();
  std::string block(size_t{1} << 20, '\0');
  for (uint64_t written = 0;;) {
    const ssize_t got = TEMP_FAILURE_RETRY(read(STDIN_FILENO, block.data(), block.size()));
    if (got < 0) return FailErrno("read standard input");
    const std::string_view part(block.data(), static_cast<size_t>(got));
    if (written == 0 || !part.empty()) {
      CF_TRY(Unwrap(files.Send(written == 0 && !arguments.append ? "PUT" : "POST", target, part)));
    }
    if (part.empty()) return Report{{{"written", written}}};
    written += part.size();
  }
}

Result<Report> OfferProxy(const Arguments& arguments) {
  CF_ASSIGN(const VsockAddress host, AddressOf(GuestService::kProxy));
  const uint64_t port = arguments.port.value_or(3128);
  if (port > UINT16_MAX) return Fail(Code::kBadRequest, "--port is at most {}", UINT16_MAX);
  CF_ASSIGN(const Fd listener, ListenOnLoopback(static_cast<uint16_t>(port)));
  PrintToStderr(fmt::format("The proxy is at http://127.0.0.1:{0} and socks5h://127.0.0.1:{0}\n",
                            PortOf(listener.get())));
  while (true) {
    Fd accepted(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!accepted && errno != EINTR && errno != ECONNABORTED)
      return FailErrno("accept a connection");
    if (!accepted) continue;
    std::thread([host, client = std::move(accepted)] {
      const Fd server = ConnectToVsock(host);
      if (!server) return PrintToStderr(ErrorLine(FailErrno("reach the host's proxy").value()));
      broker::Relay(client.get(), server.get(), {}, {}, [](bool) { return true; });
    }).detach();
  }
}

}  // namespace capfence::cli
