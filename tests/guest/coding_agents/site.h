// Public names that lead to a server of the test's own, on the guest's loopback.
#pragma once

#include "tests/guest/broker/client.h"
#include "tests/guest/users/fixture.h"

namespace capfence::test {

inline const std::string kScripts = CAPFENCE_CODING_AGENTS;

// Returns a folder with a `key` and a `cert` for the names, which the guest then trusts. It keeps
// just one other root, since loading them all is slow under emulation.
inline std::string Impersonate(const Strings& names) {
  SetUpNames();
  WriteFile("/etc/hosts",
            fmt::format("127.0.0.1 localhost\n{} {}\n", kPublicAddress, fmt::join(names, " ")));
  std::string folder = MakeTemporaryDirectory();
  OutputOf(
      Script(fmt::format(R"(set -e; cd {}; new='-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
    openssl req -x509 $new -keyout root.key -out root -subj /CN=root
    openssl req -x509 $new -keyout key -out cert -subj /CN=site -CA root -CAkey root.key \
      -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:{}
    sed /END/q /etc/ssl/certs/ca-certificates.crt | cat - root >roots; mv roots /etc/ssl/certs/ca-certificates.crt)",
                         folder, fmt::join(names, ",DNS:"))));
  return folder;
}

// Longer than the harness waits otherwise, since compilers and agents are slow under emulation.
inline Finished AwaitSlow(Process& process) {
  for (const BootTime deadline = BootNow() + 900 * kSecond;
       !HasEnded(process.pid()) && BootNow() < deadline;)
    AwaitBootTime(BootNow() + kSecond);
  return process.Wait();
}

}  // namespace capfence::test
