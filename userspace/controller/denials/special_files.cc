#include "controller/denials/special_files.h"

#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include <algorithm>
#include <filesystem>

#include "base/deadline.h"
#include "base/files.h"
#include "base/paths.h"
#include "base/text.h"
#include "graph/family.h"
#include "kernel/cgroups.h"
#include "kernel/mounts.h"

namespace capfence {
namespace {

// All that takes a look at the file system, which may hang.
struct FileView {
  cf_file_facts facts{};
  std::string place_in_proc;  // Relative to the root of procfs, wherever that is mounted.
  bool is_private = false;
  bool is_public = false;
  bool is_agent_socket = false;
};

// The hooks know the daemon's files by inode, so under any name.
bool IsSameInode(const std::string& path, const std::string& other) {
  struct stat first{};
  struct stat second{};
  return path == other || (stat(path.c_str(), &first) == 0 && stat(other.c_str(), &second) == 0 &&
                           first.st_dev == second.st_dev && first.st_ino == second.st_ino);
}

Result<FileView> LookAt(const std::string& path, Class cls, const DaemonPaths& daemon) {
  FileView view{{.writing = cls == Class::kFsWrite}};
  for (std::filesystem::path at = path;; at = at.parent_path()) {
    struct statfs mount{};
    if (view.facts.magic == 0 && statfs(at.c_str(), &mount) == 0)
      view.facts.magic = static_cast<uint32_t>(mount.f_type);
    for (const std::string& folder : daemon.private_folders)
      view.is_private = view.is_private || IsSameInode(at, folder);
    view.is_public = view.is_public || (at != path && IsSameInode(at, daemon.trust_folder));
    if (at == at.parent_path()) break;
  }
  if (cls == Class::kUnixConnect) {
    view.is_private = IsSameInode(path, daemon.admin_socket) ||
                      IsSameInode(std::filesystem::path(path).parent_path(), daemon.broker_folder);
    view.is_agent_socket = IsSameInode(path, daemon.agent_socket);
  }
  if (struct stat file{}; stat(path.c_str(), &file) == 0) {
    view.facts.mode = file.st_mode;
    view.facts.device = CF_DEVICE(major(file.st_rdev), minor(file.st_rdev));
  }
  if (view.facts.magic == PROC_SUPER_MAGIC) {
    CF_ASSIGN(const std::string mounts, ReadFile("/proc/self/mountinfo"));
    const MountTable::Meaning meaning = MountTable(mounts).MeaningOf(path);
    if (meaning.empty()) return Fail(Code::kSystem, "no mount holds {}", Quote(path));
    view.place_in_proc = std::get<2>(*meaning.begin());
  }
  return view;
}

// Takes "/NAME" off the front of `path`.
std::string_view TakeName(std::string_view& path) {
  path.remove_prefix(path.empty() ? 0 : 1);
  const std::string_view name = path.substr(0, path.find('/'));
  path.remove_prefix(name.size());
  return name;
}

Result<cf_treatment> TreatProc(const Graph& graph, const Kernel& kernel, const Sandbox& sandbox,
                               std::string_view rest, bool writing) {
  const std::string_view top = TakeName(rest);
  std::optional<uint64_t> id = ParseUnsigned(top);
  if (!id && top != "self" && top != "thread-self")
    return cf_treat_proc({top.empty() ? CF_PROC_ROOT : CF_PROC_HOST, writing});
  if (rest.starts_with("/task/")) {
    TakeName(rest);
    id = ParseUnsigned(TakeName(rest));
  }
  const bool shared = rest == "/autogroup" || rest.starts_with("/net/");
  cf_proc_facts facts{shared ? CF_PROC_TASK_SHARED : CF_PROC_TASK, writing};
  if (id) {
    CF_ASSIGN(const std::vector<TaggedTask> tasks, kernel.ListTasks());
    const auto task = std::ranges::find_if(tasks, [&](const TaggedTask& one) {
      return std::cmp_equal(one.tid, *id) || std::cmp_equal(one.pid, *id);
    });
    facts.task_outside =
        task == tasks.end() || !task->enforced || !IsAtOrBeneath(graph, task->sandbox, sandbox.id);
    facts.task_paused = !facts.task_outside && !Cgroups::PausedIn(task->pid).empty();
  }
  return cf_treat_proc(facts);
}

// The sandbox whose VMM alone may connect to this socket, if there is one.
const Sandbox* ReservedFor(const State& state, const std::string& path) {
  for (const uint32_t port : state.listeners.guest_ports) {
    for (const Sandbox* one : state.graph.LiveSandboxes()) {
      if (!one->vsock.path.empty() && path == fmt::format("{}_{}", one->vsock.path, port))
        return one;
    }
  }
  return nullptr;
}

}  // namespace

Result<FileTreatment> TreatmentOf(const State& state, const Kernel& kernel, const Sandbox& sandbox,
                                  Class cls, const std::string& path) {
  if (const Sandbox* owner = cls == Class::kUnixConnect ? ReservedFor(state, path) : nullptr)
    return FileTreatment{owner->id == sandbox.id ? CF_FREE : CF_FORBIDDEN};
  CF_ASSIGN(const FileView view,
            WithDeadline("look at " + Quote(path),
                         [path, cls, daemon = state.paths] { return LookAt(path, cls, daemon); }));
  const cf_file_facts& facts = view.facts;
  const uint32_t device = S_ISCHR(facts.mode) ? facts.device : 0;
  if (view.is_public && cls == Class::kFsRead) return FileTreatment{CF_FREE};
  if (view.is_private) return FileTreatment{CF_FORBIDDEN};
  if (view.is_agent_socket || device == CF_PTMX_DEVICE) return FileTreatment{CF_FREE};
  cf_treatment treatment = cf_treat_file(facts);
  // Only the kernel knows whose a pty is, so this answers for someone else's.
  if (treatment == CF_AS_PTY) treatment = cf_treat_pty(facts, false, false);
  if (treatment == CF_AS_PROC) {
    CF_ASSIGN(treatment,
              TreatProc(state.graph, kernel, sandbox, view.place_in_proc, facts.writing));
  }
  return FileTreatment{treatment, cf_is_set_id(facts.mode), device == CF_TUN_DEVICE};
}

}  // namespace capfence
