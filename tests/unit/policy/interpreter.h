// Runs a compiled filter in an interpreter, so that every call can be tried and none is made.
#pragma once

#include <gtest/gtest.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>

#include <array>
#include <cstring>

#include "policy/filter.h"
#include "tests/unit/policy/helpers.h"

namespace capfence {

inline constexpr uint32_t kAllow = SECCOMP_RET_ALLOW;
inline constexpr uint32_t kEperm = SECCOMP_RET_ERRNO | EPERM;
inline constexpr uint32_t kEinval = SECCOMP_RET_ERRNO | EINVAL;
inline constexpr uint32_t kEnosys = SECCOMP_RET_ERRNO | ENOSYS;

class Filter {
 public:
  struct Compiled {
    std::string bytes;
  };

  explicit Filter(const SyscallSet& allowed) : Filter(Compiled{Must(CompileFilter(allowed))}) {}
  explicit Filter(const Compiled& compiled) {
    const std::string& bytes = compiled.bytes;
    EXPECT_EQ(bytes.size() % sizeof(sock_filter), 0U);
    program_.resize(bytes.size() / sizeof(sock_filter));
    std::memcpy(program_.data(), bytes.data(), program_.size() * sizeof(sock_filter));
  }

  const std::vector<sock_filter>& program() const { return program_; }
  size_t longest_run() const { return longest_run_; }

  uint32_t Run(int number, uint64_t argument = 0, uint32_t arch = AUDIT_ARCH_X86_64) {
    const seccomp_data call = {.nr = number, .arch = arch, .args = {argument}};
    std::array<uint32_t, sizeof(call) / 4> words{};
    std::memcpy(words.data(), &call, sizeof(call));
    uint32_t a = 0;
    for (size_t pc = 0, steps = 1;; ++pc, ++steps) {
      const sock_filter& op = program_.at(pc);
      longest_run_ = std::max(longest_run_, steps);
      if (op.code == (BPF_RET | BPF_K)) return op.k;
      if (op.code == (BPF_LD | BPF_W | BPF_ABS)) {
        a = words.at(op.k / 4);
      } else if (op.code == (BPF_ALU | BPF_AND | BPF_K)) {
        a &= op.k;
      } else {
        pc += Jump(op, a);
      }
    }
  }

 private:
  static uint32_t Jump(const sock_filter& op, uint32_t a) {
    if (op.code == (BPF_JMP | BPF_JA)) return op.k;
    if (op.code == (BPF_JMP | BPF_JEQ)) return a == op.k ? op.jt : op.jf;
    if (op.code == (BPF_JMP | BPF_JGT)) return a > op.k ? op.jt : op.jf;
    if (op.code == (BPF_JMP | BPF_JGE)) return a >= op.k ? op.jt : op.jf;
    if (op.code == (BPF_JMP | BPF_JSET)) return (a & op.k) != 0 ? op.jt : op.jf;
    throw std::runtime_error(fmt::format("unknown instruction {:#x}", op.code));
  }

  std::vector<sock_filter> program_;
  size_t longest_run_ = 0;
};

}  // namespace capfence
