// What `capfence trust` shows of a project's file, which a stranger may have written.
#pragma once

#include <filesystem>
#include <string>

#include "policy/profile.h"

namespace capfence::cli {

// The text, then what it amounts to, with the worst last so that nothing can scroll that away.
std::string Review(const std::filesystem::path& file, const std::string& text,
                   const ProfileSettings& settings);

}  // namespace capfence::cli
