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

 private:
  std::shared_ptr<btf> types_;
};

// As `uname -r` prints it. Only for people to read: nothing is decided by it.
std::string KernelRelease();

}  // namespace capfence
