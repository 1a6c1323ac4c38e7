#include "kernel/programs.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include <array>
#include <cstdio>
#include <system_error>

#include "base/clock.h"
#include "cf_direct.skel.h"
#include "cf_portable.skel.h"

namespace capfence {
namespace {

// The end of libbpf's latest warning about a program, which is where the verifier gives its reason.
std::string verifier_complaint;

int KeepComplaint(libbpf_print_level level, const char* format, va_list arguments) {
  char* text = nullptr;
  if (level != LIBBPF_WARN || vasprintf(&text, format, arguments) < 0) return 0;
  const std::unique_ptr<char, decltype(&free)> owner(text, free);
  const std::string_view message(text);
  constexpr size_t kKept = 1200;
  if (message.find("PROG LOAD LOG") != std::string_view::npos) {
    verifier_complaint = fmt::format("\n{}\n...{}", message.substr(0, message.find('\n')),
                                     message.substr(std::max(message.size(), kKept) - kKept));
  }
  return 0;
}

Result<> Reuse(bpf_map* map, const std::string& path) {
  const Fd pinned(bpf_obj_get(path.c_str()));
  if (!pinned) return FailErrno("open the pinned map {}", path);
  bpf_map_info info{};
  uint32_t length = sizeof(info);
  if (bpf_obj_get_info_by_fd(pinned.get(), &info, &length) != 0) return FailErrno("read {}", path);
  if (info.type != bpf_map__type(map) || info.key_size != bpf_map__key_size(map) ||
      info.value_size != bpf_map__value_size(map)) {
    return Fail(Code::kSystem, "the pinned map {} does not have this version's layout", path);
  }
  if (bpf_map__reuse_fd(map, pinned.get()) != 0) return FailErrno("reuse {}", path);
  return {};
}

bool Has(const btf* kernel, const std::string& function) {
  return btf__find_by_name_kind(kernel, function.c_str(), BTF_KIND_FUNC) >= 0;
}

Result<> FitToKernel(bpf_object* object, const btf* kernel) {
  // It came with "bpf: Remove prog->active check for bpf_lsm and bpf_iter". uname can't tell.
  if (!Has(kernel, "__bpf_prog_enter_recur")) {
    return Fail(Code::kUnsupportedHost,
                "this kernel skips a hook while another task is preempted inside it, which would "
                "allow the call; Linux 6.1.54 and later do not");
  }
  // Before 6.2 other hooks did the work of these. Any other that is missing fails the load.
  for (const std::string hook : {"file_truncate", "inode_set_acl", "inode_remove_acl"}) {
    bpf_program* program = bpf_object__find_program_by_name(object, ("cf_" + hook).c_str());
    bpf_program__set_autoload(program, Has(kernel, "bpf_lsm_" + hook));
  }
  return {};
}

}  // namespace

void Programs::Closer::operator()(bpf_object* object) const { bpf_object__close(object); }
void Programs::Closer::operator()(bpf_link* link) const { bpf_link__destroy(link); }

Result<Programs> Programs::Open() {
  libbpf_set_print(KeepComplaint);
  const std::unique_ptr<btf, decltype(&btf__free)> kernel(btf__load_vmlinux_btf(), btf__free);
  if (!kernel) return FailErrno("read the kernel's BTF");
  size_t size = 0;
  const void* bytes = Has(kernel.get(), "bpf_rdonly_cast") ? cf_direct::elf_bytes(&size)
                                                           : cf_portable::elf_bytes(&size);
  // The name prefixes the map of constants: cf_const.rodata.
  const bpf_object_open_opts options{.sz = sizeof(options), .object_name = "cf_const"};
  Programs programs;
  programs.object_.reset(bpf_object__open_mem(bytes, size, &options));
  if (!programs.object_) return FailErrno("open the BPF programs");
  CF_TRY(FitToKernel(programs.object_.get(), kernel.get()));
  return programs;
}

Result<Programs> Programs::Load(const MapSizes& sizes) {
  CF_ASSIGN(Programs programs, Open());
  for (const auto& [name, size] : sizes) {
    bpf_map* map = bpf_object__find_map_by_name(programs.object_.get(), name.c_str());
    if (map == nullptr || bpf_map__set_max_entries(map, size) != 0) {
      return FailErrno("size the map {}", name);
    }
  }
  CF_TRY(programs.Verify());
  return programs;
}

Result<Programs> Programs::LoadOnto(const std::string& pin_dir) {
  CF_ASSIGN(Programs programs, Open());
  for (const std::string& name : programs.MapNames()) {
    CF_TRY(Reuse(bpf_object__find_map_by_name(programs.object_.get(), name.c_str()),
                 fmt::format("{}/{}", pin_dir, name)));
  }
  CF_TRY(programs.Verify());
  return programs;
}

Result<> Programs::Verify() {
  verifier_complaint.clear();
  const int error = -bpf_object__load(object_.get());
  if (error == 0) return {};
  return Fail(Code::kUnsupportedHost, "the kernel refuses to load the BPF programs: {}{}",
              std::generic_category().message(error), verifier_complaint);
}

Result<> Programs::Attach() {
  CF_ASSIGN(const Fd cgroup_root, OpenCgroupRoot());
  cookie_ = BootNow();
  bpf_program* program = nullptr;
  bpf_object__for_each_program(program, object_.get()) {
    const bpf_prog_type type = bpf_program__type(program);
    if (type == BPF_PROG_TYPE_SYSCALL || !bpf_program__autoload(program)) continue;
    const char* name = bpf_program__name(program);
    const bpf_trace_opts marked{.sz = sizeof(marked), .cookie = cookie_};
    bpf_link* link = nullptr;
    if (type == BPF_PROG_TYPE_CGROUP_SOCK_ADDR) {
      link = bpf_program__attach_cgroup(program, cgroup_root.get());
    } else if (bpf_program__expected_attach_type(program) == BPF_TRACE_FENTRY) {
      link = bpf_program__attach_trace_opts(program, &marked);
    } else {
      link = bpf_program__attach(program);
    }
    if (link == nullptr) return FailErrno("attach the BPF program {}", name);
    links_[name].reset(link);
  }
  return {};
}

int Programs::MapFd(const char* name) const {
  return bpf_object__find_map_fd_by_name(object_.get(), name);
}

int Programs::ProgramFd(const char* name) const {
  return bpf_program__fd(bpf_object__find_program_by_name(object_.get(), name));
}

PageTypes Programs::RuleTypes() const {
  const btf* types = bpf_object__btf(object_.get());
  return {btf__fd(types),
          static_cast<uint32_t>(btf__find_by_name_kind(types, "__u32", BTF_KIND_TYPEDEF)),
          static_cast<uint32_t>(btf__find_by_name_kind(types, "cf_rule", BTF_KIND_STRUCT))};
}

std::vector<std::string> Programs::MapNames() const {
  std::vector<std::string> names;
  const bpf_map* map = nullptr;
  bpf_object__for_each_map(map, object_.get()) {
    if (!bpf_map__is_internal(map)) names.emplace_back(bpf_map__name(map));
  }
  return names;
}

std::map<std::string, int> Programs::LinkFds() const {
  std::map<std::string, int> fds;
  for (const auto& [name, link] : links_) fds.emplace(name, bpf_link__fd(link.get()));
  return fds;
}

Result<cf_inode_id> Programs::Identify(const std::string& path) const {
  const Fd file(open(path.c_str(), O_PATH | O_CLOEXEC));
  if (!file) return FailErrno("open {}", path);
  cf_identify request{.fd = static_cast<uint64_t>(file.get())};
  const int error = RunProgram(ProgramFd("cf_identify"), &request, sizeof(request));
  if (error != 0) return MakeSystemFailure(error, "identify " + path);
  return request.inode;
}

int RunProgram(int program_fd, void* arguments, size_t size) {
  bpf_test_run_opts run{
      .sz = sizeof(run), .ctx_in = arguments, .ctx_size_in = static_cast<uint32_t>(size)};
  return bpf_prog_test_run_opts(program_fd, &run) == 0 ? static_cast<int>(run.retval) : errno;
}

// Mounting one of our own would reset the options of the machine's.
Result<Fd> OpenCgroupRoot() {
  for (const char* path : {"/sys/fs/cgroup", "/sys/fs/cgroup/unified"}) {
    Fd root(open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    struct statfs mount{};
    if (root && fstatfs(root.get(), &mount) == 0 && mount.f_type == CGROUP2_SUPER_MAGIC) {
      return root;
    }
  }
  return Fail(Code::kUnsupportedHost, "cgroup2 is not mounted at /sys/fs/cgroup");
}

}  // namespace capfence
