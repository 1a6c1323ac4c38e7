// A process inside a sandbox that makes the calls that the test sends it.
//
// It is a fork of the test that enters as `capfence exec` does. It stays root, unless the sandbox
// is a user's. So a function has the same address on both sides, but only its arguments travel:
// plain values, std::string, and pointers to literals or to a Shared that is older than the puppet.
#pragma once

#include <sys/mman.h>

#include <cstring>
#include <new>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <vector>

#include "tests/guest/harness/daemon.h"
#include "tests/guest/harness/sockets.h"

namespace capfence::test {

// What became of a call: "ok" or its errno, then each denial record that it left.
using Verdict = std::string;

inline const Verdict kAllowed = "ok";
// An errno that is none of capfence's business, and has no record.
Verdict Unrecorded(int error);
Verdict NoCapability(std::string_view cls, std::string_view object);
Verdict Denied(std::string_view reason, const Held& capability, std::string_view object);
Verdict Isolated(std::string_view object, int error = EPERM);
// For a path that isolation closes, whatever is granted.
Verdict OffLimits(std::string_view cls, std::string_view path);
Verdict Filtered(std::string_view call);
Verdict OverLimit(std::string_view object);
// For a call that succeeds in part, as sendmmsg can.
Verdict AllowedBut(const Verdict& denial);
// For a denial whose errno the kernel rewrites.
Verdict SeenAs(int error, const Verdict& denial);

// How records name the objects that are not endpoints.
std::string SocketName(int family, int type, int protocol);
std::string OptionName(int level, int option);
inline constexpr std::string_view kTunName = "tun or tap device";
inline constexpr std::string_view kAdminSocketName = "admin.sock";

// Memory that the test has in common with the puppets that it starts later.
template <typename T>
class Shared {
 public:
  Shared() {
    void* memory =
        mmap(nullptr, sizeof(T), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) throw std::bad_alloc();
    value_ = new (memory) T();
  }
  Shared(const Shared&) = delete;
  Shared& operator=(const Shared&) = delete;
  ~Shared() { munmap(value_, sizeof(T)); }

  T* get() const { return value_; }
  T* operator->() const { return value_; }

 private:
  T* value_;
};

namespace wire {
// NOLINTBEGIN(bugprone-sizeof-expression): a pointer travels as its own bytes.

template <typename T>
void Put(std::string& out, const T& value) {
  if constexpr (std::is_same_v<T, std::string>) {
    Put(out, value.size());
    out += value;
  } else {
    static_assert(std::is_trivially_copyable_v<T>);
    out.append(reinterpret_cast<const char*>(&value), sizeof(T));
  }
}

template <typename T>
T Take(const char*& in) {
  if constexpr (std::is_same_v<T, std::string>) {
    const auto size = Take<size_t>(in);
    return {std::exchange(in, in + size), size};
  } else {
    T value;
    std::memcpy(static_cast<void*>(&value), std::exchange(in, in + sizeof(T)), sizeof(T));
    return value;
  }
}

// A request starts with the instance of this that can read the rest.
using Performer = long (*)(const char*);

template <typename Function, typename... Args>
long Perform(const char* in) {
  const auto function = Take<Function>(in);
  return std::apply(function, std::tuple<Args...>{Take<Args>(in)...});
}

// NOLINTEND(bugprone-sizeof-expression)
}  // namespace wire

struct Entry {
  std::vector<int> hand_over;  // Besides 0, 1 and 2. They keep their numbers.
  void (*before)() = nullptr;  // Runs in the new process while it is still untagged.
};

class Puppet {
 public:
  Puppet(Daemon& daemon, const std::string& sandbox, const Entry& entry = {});
  Puppet(const Puppet&) = delete;
  Puppet& operator=(const Puppet&) = delete;
  ~Puppet();

  pid_t pid() const { return pid_; }

  // `function` fails as a system call does, with -1 and errno. Finish and Call give minus errno.
  template <typename Function, typename... Args>
  void Begin(Function function, const Args&... args) {
    static_assert(std::is_pointer_v<Function> || std::is_empty_v<Function>,
                  "captures would not reach the puppet: pass them as arguments");
    std::string request;
    wire::Put<wire::Performer>(request, wire::Perform<Function, std::decay_t<const Args>...>);
    wire::Put(request, function);
    (wire::Put<std::decay_t<const Args>>(request, args), ...);
    Transmit(request);
  }
  long Finish();

  template <typename Function, typename... Args>
  long Call(Function function, const Args&... args) {
    Begin(function, args...);
    return Finish();
  }

  // For a step that must succeed.
  template <typename Function, typename... Args>
  int Must(Function function, const Args&... args) {
    return Require(Call(function, args...));
  }

  // Takes the daemon's records, so a denial that came before the call shows too.
  template <typename Function, typename... Args>
  Verdict Try(Function function, const Args&... args) {
    return Judge(Call(function, args...));
  }

  // Sends a descriptor with SCM_RIGHTS, and returns its number in the puppet.
  int Pass(int fd);
  // As AwaitExit.
  int Wait();

 private:
  void Transmit(std::string_view request);
  int Require(long result);
  Verdict Judge(long result);

  Daemon& daemon_;
  std::string sandbox_;
  Fd channel_;
  int far_end_ = -1;
  pid_t pid_ = 0;
};

}  // namespace capfence::test
