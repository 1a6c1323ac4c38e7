#include "broker/files.h"

#include <capfence/v1/client.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include "base/encoding.h"
#include "base/fd.h"
#include "base/text.h"
#include "broker/buffered_socket.h"
#include "broker/wire/problems.h"

namespace capfence::broker {
namespace {

constexpr size_t kMostBytes = size_t{1} << 20;

struct FileRequest {
  int flags = 0;
  std::string path;
  uint64_t offset = 0;
  std::string data;
};

Result<FileRequest> ReadRequest(BufferedSocket& peer) {
  constexpr std::string_view kRoute = "/v1/files/";
  constexpr std::string_view kOffset = "?offset=";
  CF_ASSIGN(const Head head, peer.TakeRequestHead());
  const std::string_view route = std::string_view(head.target).substr(0, head.target.find('?'));
  const std::string_view query = std::string_view(head.target).substr(route.size());
  if (!route.starts_with(kRoute))
    return Fail(Code::kNotFound, "this port serves only /v1/files/PATH");
  FileRequest request;
  if (head.method == "PUT" || head.method == "POST") {
    request.flags = O_WRONLY | O_CREAT | (head.method == "PUT" ? O_TRUNC : O_APPEND);
  } else if (head.method != "GET") {
    return Fail(Code::kMethodNotAllowed, "a file takes only GET, PUT and POST");
  }
  CF_ASSIGN(request.path, DecodePercents(route.substr(kRoute.size())));
  if (!request.path.starts_with('/') || request.path.find('\0') != std::string::npos) {
    return Fail(Code::kBadRequest, "{} is not an absolute path on the host", Quote(request.path));
  }
  if (!query.empty()) {
    request.offset = query.starts_with(kOffset)
                         ? ParseUnsigned(query.substr(kOffset.size())).value_or(UINT64_MAX)
                         : UINT64_MAX;
    if (request.flags != 0 || request.offset > INT64_MAX)
      return Fail(Code::kBadRequest, "the only query is offset=N, for GET");
  }
  if (head.chunked || head.length > kMostBytes) {
    return Fail(Code::kLimit, "a request needs a Content-Length of at most {}", kMostBytes);
  }
  CF_ASSIGN(request.data, peer.Take(head.length.value_or(0)));
  return request;
}

// Ordinary permissions give the same errnos as the hooks do, so only a record can tell.
Failure Explain(int error_number, const std::string& path, const std::string& agent_socket) {
  if (error_number == EACCES || error_number == EPERM) {
    const auto list = v1::Client(v1::Options().Socket(agent_socket)).ListDenials();
    for (const v1::Denial& denial : list ? list->denials() : std::vector<v1::Denial>()) {
      if (denial.pid() != static_cast<uint64_t>(getpid())) continue;
      return Failure(Denial(denial.reason(), denial.errno_name(), denial.capability().value_or(""),
                            Unescape(denial.object())));
    }
  }
  return Failure(IoError(error_number, "use " + Quote(path)));
}

Result<std::string> Perform(const FileRequest& request, const std::string& agent_socket) {
  const auto fail = [&] { return Explain(errno, request.path, agent_socket); };
  const open_how how{.flags = static_cast<uint64_t>(request.flags | O_NONBLOCK | O_NOCTTY),
                     .mode = request.flags != 0 ? 0666U : 0U,
                     .resolve = RESOLVE_NO_MAGICLINKS};
  const Fd file(
      static_cast<int>(syscall(SYS_openat2, AT_FDCWD, request.path.c_str(), &how, sizeof(how))));
  struct stat status{};
  struct statfs system{};
  if (!file || fstat(file.get(), &status) != 0 || fstatfs(file.get(), &system) != 0) return fail();
  // /proc would give the guest this process's memory, and the VMM's.
  if (!S_ISREG(status.st_mode) || system.f_type == PROC_SUPER_MAGIC) {
    return Fail(Code::kBadRequest, "{} is not an ordinary file", Quote(request.path));
  }
  if (request.flags == 0) {
    std::string data(kMostBytes, '\0');
    const ssize_t got =
        pread(file.get(), data.data(), data.size(), static_cast<off_t>(request.offset));
    if (got < 0) return fail();
    return ResponseOf("application/octet-stream",
                      std::string_view(data).substr(0, static_cast<size_t>(got)));
  }
  for (std::string_view left = request.data; !left.empty();) {
    const ssize_t put = write(file.get(), left.data(), left.size());
    if (put < 0) return fail();
    left.remove_prefix(static_cast<size_t>(put));
  }
  return ResponseOf("application/json", fmt::format("{{\"written\":{}}}\n", request.data.size()));
}

}  // namespace

void ServeFile(int guest, const std::string& agent_socket) {
  BufferedSocket peer(guest, 60);
  const Result<std::string> reply = ReadRequest(peer).and_then(
      [&](const FileRequest& request) { return Perform(request, agent_socket); });
  peer.SendLast(reply ? *reply : ProblemResponse(reply.error()));
}

}  // namespace capfence::broker
