#pragma once

#include <capfence/v1/client.h>

#include <string_view>

namespace capfence::cli {

// Shows on `fd`, if that is a terminal, that a request is taking long, and then clears the line.
// `activity` must outlive the observer.
v1::Options::Observer ShowProgress(int fd, std::string_view activity);

}  // namespace capfence::cli
