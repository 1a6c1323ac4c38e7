#include "policy/imports.h"

#include <fmt/format.h>

#include "base/text.h"
#include "policy/document.h"
#include "policy/nesting.h"
#include "policy/seccomp_import.h"

namespace capfence {
namespace {

SyscallSet NamedIn(const Item& syscalls) {
  SyscallSet names;
  for (const std::string_view key : {"allow", "deny"}) {
    const Item* list = syscalls.Find(key);
    if (list == nullptr) continue;
    for (const Item& call : list->children) names.insert(call.text);
  }
  return names;
}

Result<SeccompProfile> Load(const std::string& path, const ImportOptions& options) {
  if (path.empty() || path.find('\0') != path.npos) {
    return Fail(Code::kBadPolicy, "that is not the name of a file");
  }
  CF_ASSIGN(const std::string json, options.read(path));
  return ParseSeccompProfile(json, options.kernel);
}

std::string ListOf(const SyscallSet& calls) {
  return fmt::format("[\"{}\"]", fmt::join(calls, "\", \""));
}

std::string Comments(const std::string& path, KernelVersion kernel,
                     const std::vector<std::string>& notes) {
  std::string text = fmt::format("\n# syscalls.from was imported from {}, for Linux {}.\n",
                                 Printable(path), fmt::join(kernel, "."));
  for (const std::string& note : notes) text += fmt::format("# - {}\n", note);
  return text;
}

}  // namespace

Result<WholePolicy> ResolveImports(std::string_view text, const ImportOptions& options) {
  WholePolicy whole{.text = std::string(text)};
  const Result<Item> root = ParseDocument(options.file_name, text);
  const Item* syscalls = root ? root->Find("syscalls") : nullptr;
  const Item* from = syscalls != nullptr ? syscalls->Find("from") : nullptr;
  if (from == nullptr || from->kind != Item::Kind::kString) return whole;

  const Result<SeccompProfile> profile = Load(from->text, options);
  if (!profile) {
    return FailAtLine(options.file_name, from->line,
                      fmt::format("seccomp profile {}: {}", Quote(from->text),
                                  Printable(profile.error().detail)));
  }
  ImportedSyscalls imported = ImportSyscalls(*profile, NamedIn(*syscalls));
  const size_t start = OffsetOf(*from, text);
  whole.text.replace(start, SkipString(text, start) - start, ListOf(imported.allowed));
  whole.text += Comments(from->text, options.kernel, imported.notes);
  whole.notes = std::move(imported.notes);
  return whole;
}

}  // namespace capfence
