#pragma once

#include <capfence/v1/replies.h>

#include <string>

namespace capfence::cli {

// What `policy diff` prints.
std::string DiffText(const v1::Diff& diff);

}  // namespace capfence::cli
