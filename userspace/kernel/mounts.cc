#include "kernel/mounts.h"

#include <map>
#include <sstream>

#include "base/paths.h"

namespace capfence {
namespace {

// The kernel writes a backslash and white space as \ooo.
std::string FromOctal(std::string_view text) {
  std::string bytes;
  for (size_t i = 0; i < text.size(); ++i) {
    const bool escaped = text[i] == '\\' && i + 3 < text.size();
    bytes += escaped ? static_cast<char>(std::stoi(std::string(text.substr(i + 1, 3)), nullptr, 8))
                     : text[i];
    i += escaped ? 3 : 0;
  }
  return bytes;
}

// What `path` has beyond `folder`: nothing, or something that starts with a slash.
std::string RestOfPath(const std::string& path, const std::string& folder) {
  return path == folder ? "" : path.substr(folder == "/" ? 0 : folder.size());
}

}  // namespace

MountTable::MountTable(std::string_view mountinfo) {
  std::istringstream lines{std::string(mountinfo)};
  std::string rest;
  for (Mount mount; lines >> mount.id >> mount.parent; std::getline(lines, rest)) {
    lines.ignore();
    for (std::string* field : {&mount.device, &mount.root, &mount.point}) {
      std::getline(lines, rest, ' ');
      *field = FromOctal(rest);
    }
    mounts_.push_back(mount);
  }
}

// Of the mounts on one parent, the one that is nearest its root hides the others.
const MountTable::Mount* MountTable::MountContaining(const std::string& path) const {
  std::set<int> known;
  for (const Mount& mount : mounts_) {
    if (mount.id != mount.parent) known.insert(mount.id);
  }
  const Mount* containing = nullptr;
  for (size_t depth = 0; depth < mounts_.size(); ++depth) {
    const Mount* next = nullptr;
    for (const Mount& mount : mounts_) {
      const bool follows = containing != nullptr
                               ? mount.parent == containing->id && &mount != containing
                               : mount.point == "/" && !known.contains(mount.parent);
      if (follows && IsWithin(path, mount.point) &&
          (next == nullptr || mount.point.size() < next->point.size())) {
        next = &mount;
      }
    }
    if (next == nullptr) break;
    containing = next;
  }
  return containing;
}

MountTable::Meaning MountTable::MeaningOf(const std::string& path) const {
  const Mount* top = MountContaining(path);
  if (top == nullptr) return {};
  Meaning meaning = {{"", top->device, RestOfPath(top->root, "/") + RestOfPath(path, top->point)}};
  std::multimap<int, const Mount*> children;
  for (const Mount& mount : mounts_) {
    if (&mount != top && IsWithin(mount.point, path)) children.emplace(mount.parent, &mount);
  }
  for (std::vector<int> parents = {top->id}; !parents.empty();) {
    auto child = children.extract(parents.back());
    if (!child) {
      parents.pop_back();
      continue;
    }
    meaning.emplace(RestOfPath(child.mapped()->point, path), child.mapped()->device,
                    child.mapped()->root);
    parents.push_back(child.mapped()->id);
  }
  return meaning;
}

}  // namespace capfence
