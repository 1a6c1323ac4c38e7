// capfence file and proxy: the commands for a microVM's guest.
#include <sys/socket.h>

#include <thread>

#include "base/encoding.h"
#include "base/sockets.h"
#include "cli/commands/root.h"
#include "client/call.h"
#include "launch/relay.h"

namespace capfence::cli {
namespace {

struct FileFlags {
  std::string path;
  bool append = false;
};

struct ProxyFlags {
  std::optional<uint64_t> port;
};

Result<VsockAddress> AddressOf(GuestService service) {
  const std::optional<VsockAddress> host = HostOfGuest();
  if (host) return VsockAddress{host->cid, host->port + static_cast<uint32_t>(service)};
  return Fail(Code::kBadRequest,
              "this is for a microVM's guest; there, set CAPFENCE_SOCKET=vsock:2:{}",
              kDefaultVsockPort);
}

Result<v1::Client> FileClient() {
  CF_ASSIGN(const VsockAddress address, AddressOf(GuestService::kFiles));
  return v1::Client(v1::Options().Socket(FormatVsock(address)));
}

Result<Report> ReadHostFile(const Context&, const FileFlags& flags) {
  CF_ASSIGN(const v1::Client files, FileClient());
  for (size_t offset = 0;;) {
    const std::string target =
        fmt::format("/v1/files/{}?offset={}", EncodePercents(flags.path), offset);
    CF_ASSIGN(const std::string part, FetchText(files, target));
    CF_TRY(Print(part));
    if (part.empty()) return Report{.printed = true};
    offset += part.size();
  }
}

// Each block is sent as soon as it is read, so the host sees the output of a slow pipe as it comes.
Result<Report> WriteHostFile(const Context&, const FileFlags& flags) {
  CF_ASSIGN(const v1::Client files, FileClient());
  const std::string target = "/v1/files/" + EncodePercents(flags.path);
  std::string block(size_t{1} << 20, '\0');
  for (uint64_t written = 0;;) {
    const ssize_t got = TEMP_FAILURE_RETRY(read(STDIN_FILENO, block.data(), block.size()));
    if (got < 0) return FailErrno("read standard input");
    const std::string_view part(block.data(), static_cast<size_t>(got));
    if (written == 0 || !part.empty()) {
      const auto sent = files.Send(written == 0 && !flags.append ? "PUT" : "POST", target, part);
      if (!sent) return FailureOf(sent.error());
    }
    if (part.empty()) return Report{{{"written", written}}};
    written += part.size();
  }
}

// Returns only if it fails.
Result<Report> OfferProxy(const Context&, const ProxyFlags& flags) {
  CF_ASSIGN(const VsockAddress host, AddressOf(GuestService::kProxy));
  const uint64_t port = flags.port.value_or(3128);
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
      launch::Relay(client.get(), server.get());
    }).detach();
  }
}

}  // namespace

Command FileCommand() {
  const auto flags = std::make_shared<FileFlags>();
  const Operand path = {"PATH", &flags->path};
  std::vector<Command> commands = {
      {"read",
       "Copy a host file to standard output",
       "/srv/task/input.txt",
       Bind(ReadHostFile, flags),
       {path}},
      {"write",
       "Copy standard input to a host file",
       "/srv/task/result.txt <result.txt",
       Bind(WriteHostFile, flags),
       {path},
       {{"--append", "", &flags->append, "Keep what the file has"}}},
  };
  return {.name = "file",
          .summary = "In a microVM, use the host files that it was granted",
          .example = "read /srv/task/input.txt",
          .subcommands = std::move(commands)};
}

Command ProxyCommand() {
  const auto flags = std::make_shared<ProxyFlags>();
  return {.name = "proxy",
          .summary = "In a microVM, offer the host's proxy on 127.0.0.1",
          .example = "--port 3128",
          .run = Bind(OfferProxy, flags),
          .options = {{"--port", "N", &flags->port, "The port (default: 3128)"}}};
}

}  // namespace capfence::cli
