#include "kernel/verifier_log.h"

#include <bpf/libbpf.h>
#include <fcntl.h>

#include <cstdio>
#include <memory>
#include <system_error>

#include "base/fd.h"
#include "base/files.h"
#include "kernel/kernel_btf.h"

namespace capfence {
namespace {

// Only root can write to /run, and a full disk does not reach it.
constexpr const char* kVerifierLogPath = "/run/capfence-verifier.log";

// "libbpf: prog 'NAME': -- BEGIN PROG LOAD LOG --", and then the log.
std::string verifier_log;

int KeepVerifierLog(libbpf_print_level level, const char* format, va_list arguments) {
  char* text = nullptr;
  if (level != LIBBPF_WARN || vasprintf(&text, format, arguments) < 0) return 0;
  const std::unique_ptr<char, decltype(&free)> owner(text, free);
  if (std::string_view(text).find("PROG LOAD LOG") != std::string_view::npos) verifier_log = text;
  return 0;
}

std::string_view RejectedProgram() {
  const size_t start = verifier_log.find('\'') + 1;
  return std::string_view(verifier_log).substr(start, verifier_log.find('\'', start) - start);
}

Result<> SaveVerifierLog() {
  const Fd file(
      open(kVerifierLogPath, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600));
  if (!file) return FailErrno("create {}", kVerifierLogPath);
  return WriteAll(
      file.get(), kVerifierLogPath,
      fmt::format("capfence {} on Linux {}\n{}", CAPFENCE_VERSION, KernelRelease(), verifier_log));
}

}  // namespace

void CaptureVerifierLog() {
  verifier_log.clear();
  libbpf_set_print(KeepVerifierLog);
}

Failure ExplainLoadFailure(int error) {
  const std::string cause = std::generic_category().message(error);
  if (error == ENOMEM) return Fail(Code::kSystem, "cannot load the BPF programs: {}", cause);
  if (verifier_log.empty() || error == EPERM) {
    return Fail(Code::kUnsupportedHost, "the kernel refuses to load the BPF programs: {}", cause);
  }
  const Result<> saved = SaveVerifierLog();
  return Fail(
      Code::kSystem, "the verifier of Linux {} rejects {}, which is a bug in capfence; {}",
      KernelRelease(), RejectedProgram(),
      saved ? fmt::format("please report it with {}", kVerifierLogPath) : saved.error().detail);
}

}  // namespace capfence
