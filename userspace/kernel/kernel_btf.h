// What the running kernel says that it has.
#pragma once

#include <memory>
#include <string>

#include "base/error.h"

struct btf;

namespace capfence {

class KernelBtf {
 public:
  static Result<KernelBtf> Load();
  bool HasFunction(const std::string& name) const;
  bool HasDirectReads() const { return HasFunction("bpf_rdonly_cast"); }  // bpf/kernel_read.h
  size_t CountArguments(const std::string& function) const;  // 0 if there is no such function.
  // In bytes, of a struct of a module that is loaded or built in.
  Result<uint32_t> OffsetOf(const std::string& module, const std::string& type,
                            std::string_view field) const;

 private:
  std::shared_ptr<btf> types_;
};

// As `uname -r` prints it. Only for people to read: nothing is decided by it.
std::string KernelRelease();

}  // namespace capfence
