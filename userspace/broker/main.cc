// capfence-broker: capfenced starts it, as protocol.h says. It gives up root before it reads a byte
// from any sandbox.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include <cstdio>

#include "base/encoding.h"
#include "base/files.h"
#include "base/text.h"
#include "broker/buffered_socket.h"
#include "broker/files.h"
#include "broker/protocol.h"
#include "broker/server.h"
#include "broker/wire/problems.h"
#include "kernel/entry.h"

namespace capfence::broker {
namespace {

using Words = std::span<char* const>;

uint64_t NumberIn(const char* word) { return ParseUnsigned(word).value(); }

// From `words`: UID, GID and FILTER.
Result<> Confine(Words words) {
  CF_TRY(DropPrivileges());
  CF_TRY(BecomeIds(NumberIn(words[0]), NumberIn(words[1])));
  if (prctl(PR_SET_DUMPABLE, 0) != 0) return FailErrno("forbid tracing");
  return LoadFilter(DecodeBase64Url(words[2]).value());
}

Result<> Proxy(Words words) {
  SocketSource sockets;
  if (const auto owner = static_cast<uint32_t>(NumberIn(words[5])); owner != 0) {
    CF_ASSIGN(sockets, SocketSource::ForUser(owner, NumberIn(words[1])));
  }
  const size_t slots = NumberIn(words[3]);
  const void* memory =
      mmap(nullptr, slots * sizeof(cf_sandbox), PROT_READ, MAP_SHARED, kSandboxesFd, 0);
  if (memory == MAP_FAILED) return FailErrno("map cf_sandboxes");
  close(kSandboxesFd);
  Server server({static_cast<const cf_sandbox*>(memory), slots}, Fd(kChannelFd), Fd(kListenerFd));
  server.UseSockets(std::move(sockets));
  // The operator's file of roots may be for root's eyes alone.
  if (NumberIn(words[4]) != 0) CF_TRY(server.LoadRoots());
  CF_TRY(Confine(words));
  server.Run();
  _exit(0);  // A look-up may still be running.
}

Result<> File(Words words) {
  if (prctl(PR_SET_DUMPABLE, 0) != 0) return FailErrno("forbid tracing");
  const Ticket ticket{static_cast<uint32_t>(NumberIn(words[3])), NumberIn(words[4]),
                      static_cast<uint32_t>(NumberIn(words[5])), NumberIn(words[6])};
  const Result<> entered =
      EnterSandbox(ticket, std::array{kGuestFd}).and_then([&](bool current) -> Result<> {
        if (!current) return Fail(Code::kRateLimited, "the sandbox has just changed: try again");
        close_range(0, kGuestFd - 1, 0);
        return Confine(words);
      });
  entered ? ServeFile(kGuestFd, words[7])
          : BufferedSocket(kGuestFd, 0).SendLast(ProblemResponse(entered.error()));
  _exit(0);
}

Result<> Main(Words words) {
  const std::string_view role = words.size() > 1 ? words[1] : "";
  prctl(PR_SET_NAME, kProgramName);  // We were started through a descriptor.
  // The daemon is spared by the OOM killer, and we must not be.
  std::ignore = WriteAll(Fd(open("/proc/self/oom_score_adj", O_WRONLY)).get(), "", "0");
  if (role == "proxy" && words.size() == 8) return Proxy(words.subspan(2));
  if (role == "file" && words.size() == 10) return File(words.subspan(2));
  return Fail(Code::kBadRequest, "capfenced starts this program when it needs it");
}

}  // namespace
}  // namespace capfence::broker

int main(int argc, char** argv) try {
  const auto done = capfence::broker::Main({argv, argv + argc});
  std::fprintf(stderr, "capfence-broker: %s\n", done.error().detail.c_str());
  return capfence::TraitsOf(done.error().code).exit_status;
} catch (const std::exception& error) {
  std::fprintf(stderr, "capfence-broker: %s\n", error.what());
  return 1;
}
