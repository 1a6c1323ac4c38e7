#include "cli/flags/env.h"

#include <fcntl.h>

#include <algorithm>
#include <cstdlib>

#include "base/files.h"
#include "base/paths.h"
#include "base/text.h"
#include "cli/flags/scopes.h"
#include "launch/env_file.h"

namespace capfence::cli {
namespace {

using launch::Variables;

Result<std::string> Inherited(const std::string& name) {
  if (const char* value = std::getenv(name.c_str())) return value;
  return Fail(Code::kBadRequest,
              "{0} is not set (sudo drops most variables: give it --preserve-env={0})", name);
}

}  // namespace

Result<Variables> ReadVariables(const std::vector<std::string>& env_files,
                                const std::vector<std::string>& env,
                                const std::vector<std::string>& exact) {
  constexpr size_t kMostBytes = size_t{1} << 20;
  Variables variables;
  for (const std::string& typed : env_files) {
    CF_ASSIGN(const std::string path, ExpandTilde(typed));
    const Result<std::string> text =
        std::ranges::count(exact, path) == 0
            ? ReadFile(path, kMostBytes)
            : OpenExactly(path, O_RDONLY).and_then([&](const Fd& file) {
                return ReadAll(file.get(), Printable(path), kMostBytes);
              });
    if (!text) return Fail(Code::kBadRequest, "--env-file: {}", text.error().detail);
    CF_ASSIGN(const Variables read, launch::ParseEnvFile(*text, path));
    variables.insert(variables.end(), read.begin(), read.end());
  }
  for (const std::string& word : env) {
    const size_t equals = word.find('=');
    const std::string name = word.substr(0, equals);
    if (!launch::IsVariableName(name))
      return Fail(Code::kBadRequest,
                  "--env takes NAME or NAME=VALUE, and a name has letters, digits and _");
    CF_ASSIGN(std::string value,
              equals == std::string::npos ? Inherited(name) : word.substr(equals + 1));
    variables.emplace_back(name, std::move(value));
  }
  return variables;
}

}  // namespace capfence::cli
