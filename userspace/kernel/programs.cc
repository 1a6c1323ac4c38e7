#include "kernel/programs.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <system_error>

#include "base/clock.h"
#include "base/files.h"
#include "cf_direct.skel.h"
#include "cf_portable.skel.h"
#include "graph/crypto.h"
#include "kernel/kernel_btf.h"
#include "kernel/manifest.h"

namespace capfence {
namespace {

// Only root can write to /run, and a full disk does not reach it.
constexpr const char* kVerifierLogPath = "/run/capfence-verifier.log";

// "libbpf: prog 'NAME': -- BEGIN PROG LOAD LOG --", and then the log.
std::string verifier_log;

// Stands in for libbpf's printing, and keeps only what it says of a program that fails.
int KeepVerifierLog(libbpf_print_level level, const char* format, va_list arguments) {
  char* text = nullptr;
  if (level != LIBBPF_WARN || vasprintf(&text, format, arguments) < 0) return 0;
  const std::unique_ptr<char, decltype(&free)> owner(text, free);
  if (std::string_view(text).find("PROG LOAD LOG") != std::string_view::npos) verifier_log = text;
  return 0;
}

std::string_view RejectedProgram() {
  const size_t start = verifier_log.find('\'') + 1;
  return std::string_view(verifier_log).substr(start, verifier_log.find('\'', start) - start);
}

Result<> SaveVerifierLog() {
  const Fd file(
      open(kVerifierLogPath, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600));
  if (!file) return FailErrno("create {}", kVerifierLogPath);
  return WriteAll(
      file.get(), kVerifierLogPath,
      fmt::format("capfence {} on Linux {}\n{}", CAPFENCE_VERSION, KernelRelease(), verifier_log));
}

// If the verifier rejected a program, that is capfence's bug and not the host's fault: the failure
// is then `system`, and names a file that has the log.
Failure ExplainLoadFailure(int error) {
  const std::string cause = std::generic_category().message(error);
  if (error == ENOMEM) return Fail(Code::kSystem, "cannot load the BPF programs: {}", cause);
  if (verifier_log.empty() || error == EPERM) {
    return Fail(Code::kUnsupportedHost, "the kernel refuses to load the BPF programs: {}", cause);
  }
  const Result<> saved = SaveVerifierLog();
  return Fail(
      Code::kSystem, "the verifier of Linux {} rejects {}, which is a bug in capfence; {}",
      KernelRelease(), RejectedProgram(),
      saved ? fmt::format("please report it with {}", kVerifierLogPath) : saved.error().detail);
}

// Before 6.2 other hooks did the work of these. Any other that is missing fails the load.
void FitToKernel(bpf_object* object, const KernelBtf& kernel) {
  for (const std::string hook : {"file_truncate", "inode_set_acl", "inode_remove_acl"}) {
    bpf_program* program = bpf_object__find_program_by_name(object, ("cf_" + hook).c_str());
    bpf_program__set_autoload(program, kernel.HasFunction("bpf_lsm_" + hook));
  }
  const bool has_two = kernel.CountArguments("bpf_lsm_inode_setattr") == 2;
  bpf_program__set_autoload(
      bpf_object__find_program_by_name(object, has_two ? "cf_inode_setattr" : "cf_inode_setattr_2"),
      false);
}

bool StaysAttached(const bpf_program* program) {
  return bpf_program__autoload(program) &&
         std::ranges::count(kCalledPrograms, std::string_view(bpf_program__name(program))) == 0;
}

PageTypes TypesOfRules(const btf* types, int fd) {
  return {fd, static_cast<uint32_t>(btf__find_by_name_kind(types, "__u32", BTF_KIND_TYPEDEF)),
          static_cast<uint32_t>(btf__find_by_name_kind(types, "cf_rule", BTF_KIND_STRUCT))};
}

int FdNamed(const Programs::Descriptors& fds, std::string_view name) {
  const auto found = fds.find(name);
  return found != fds.end() ? found->second.get() : -1;
}

// The first bytes of what the kernel says of a map, a program or a link: its type and id, and for a
// link also its program and what that is attached to.
std::string InfoPrefix(int fd, uint32_t bytes) {
  std::string info(bytes, 0);
  bpf_obj_get_info_by_fd(fd, info.data(), &bytes);
  return info;
}

}  // namespace

std::string_view ObjectBytes(bool direct_reads) {
  size_t size = 0;
  const void* bytes = direct_reads ? cf_direct::elf_bytes(&size) : cf_portable::elf_bytes(&size);
  return {static_cast<const char*>(bytes), size};
}

Result<std::shared_ptr<bpf_object>> OpenObject(std::string_view bytes) {
  verifier_log.clear();
  libbpf_set_print(KeepVerifierLog);
  // The name prefixes the map of constants: cf_const.rodata.
  const bpf_object_open_opts options{.sz = sizeof(options), .object_name = "cf_const"};
  bpf_object* object = bpf_object__open_mem(bytes.data(), bytes.size(), &options);
  if (object == nullptr) return FailErrno("open the BPF programs");
  return std::shared_ptr<bpf_object>(object, bpf_object__close);
}

Result<> LoadObject(bpf_object* object) {
  if (const int error = -bpf_object__load(object)) return ExplainLoadFailure(error);
  return {};
}

Result<Programs> Programs::Open(const MapSizes& sizes) {
  CF_ASSIGN(const KernelBtf kernel, KernelBtf::Load());
  Programs programs;
  CF_ASSIGN(programs.object_, OpenObject(ObjectBytes(kernel.HasDirectReads())));
  bpf_object* object = programs.object_.get();
  FitToKernel(object, kernel);
  for (const auto& [name, size] : sizes) {
    bpf_map* map = bpf_object__find_map_by_name(object, name.c_str());
    if (map == nullptr || bpf_map__set_max_entries(map, size) != 0) {
      return FailErrno("size the map {}", name);
    }
  }
  return programs;
}

Result<Programs> Programs::Load(const MapSizes& sizes) {
  CF_ASSIGN(Programs programs, Open(sizes));
  CF_TRY(programs.Verify());
  return programs;
}

Result<Programs> Programs::LoadOnto(const std::string& pin_dir, uint32_t version, MapSizes sizes) {
  // These two go with cf_sandboxes, slot for slot.
  if (const Fd sandboxes(bpf_obj_get((pin_dir + "/cf_sandboxes").c_str())); sandboxes) {
    CF_ASSIGN(sizes["cf_accounts"], MaxEntries(sandboxes.get()));
    sizes["cf_broker_rates"] = sizes["cf_accounts"];
  }
  CF_ASSIGN(Programs programs, Open(sizes));
  CF_TRY(TakeOverMaps(programs.object_.get(), MapManifest(), pin_dir, version,
                      [&] { return programs.Verify(); }));
  return programs;
}

Result<> Programs::Verify() {
  CF_TRY(LoadObject(object_.get()));
  const btf* types = bpf_object__btf(object_.get());
  rule_types_ = TypesOfRules(types, btf__fd(types));
  const uint32_t first = 0;
  const uint64_t load_stamp = RandomNumber() | 1;  // bpf/cache/validity.h
  if (bpf_map_update_elem(MapFd(".data"), &first, &load_stamp, BPF_ANY) == 0) return {};
  return FailErrno("stamp the BPF programs");
}

Result<Programs> Programs::Adopt(Descriptors others, Descriptors links) {
  Programs programs;
  programs.others_ = std::move(others);
  programs.links_ = std::move(links);
  bpf_prog_info info{};
  uint32_t length = sizeof(info);
  bpf_obj_get_info_by_fd(programs.ProgramFd("cf_enter"), &info, &length);
  const std::unique_ptr<btf, decltype(&btf__free)> types(btf__load_from_kernel_by_id(info.btf_id),
                                                         btf__free);
  programs.rule_btf_.Reset(bpf_btf_get_fd_by_id(info.btf_id));
  if (!types || !programs.rule_btf_) return FailErrno("read the BTF of the pinned programs");
  programs.rule_types_ = TypesOfRules(types.get(), programs.rule_btf_.get());
  return programs;
}

uint64_t Programs::Fingerprint() const {
  constexpr uint32_t kTypeAndId = 8;
  constexpr uint32_t kAndTarget = 24;
  std::string all = std::string(ObjectBytes(true)).append(ObjectBytes(false));
  for (const ManifestEntry& entry : MapManifest()) all += InfoPrefix(MapFd(entry.name), kTypeAndId);
  all += InfoPrefix(MapFd(kProbeMap), kTypeAndId);
  for (const char* name : kCalledPrograms) all += InfoPrefix(ProgramFd(name), kTypeAndId);
  for (const auto& [name, link] : links_) all += InfoPrefix(link.get(), kAndTarget);
  uint64_t number = 0;
  std::memcpy(&number, Sha256(all).data(), sizeof(number));
  return number;
}

Result<> Programs::Attach() {
  CF_ASSIGN(const Fd cgroup_root, OpenCgroupRoot());
  cookie_ = BootNow();
  bpf_program* program = nullptr;
  bpf_object__for_each_program(program, object_.get()) {
    const bpf_prog_type type = bpf_program__type(program);
    if (!StaysAttached(program)) continue;
    const char* name = bpf_program__name(program);
    const bpf_trace_opts marked{.sz = sizeof(marked), .cookie = cookie_};
    bpf_link* link = nullptr;
    if (type == BPF_PROG_TYPE_CGROUP_SOCK_ADDR || type == BPF_PROG_TYPE_CGROUP_SYSCTL) {
      link = bpf_program__attach_cgroup(program, cgroup_root.get());
    } else if (bpf_program__expected_attach_type(program) == BPF_TRACE_FENTRY) {
      link = bpf_program__attach_trace_opts(program, &marked);
    } else {
      link = bpf_program__attach(program);
    }
    if (link == nullptr) return FailErrno("attach the BPF program {}", name);
    links_[name].Reset(fcntl(bpf_link__fd(link), F_DUPFD_CLOEXEC, 0));
    bpf_link__destroy(link);
    if (!links_[name]) return FailErrno("attach the BPF program {}", name);
  }
  return {};
}

int Programs::MapFd(const char* name) const {
  return adopted() ? FdNamed(others_, name) : bpf_object__find_map_fd_by_name(object_.get(), name);
}

int Programs::ProgramFd(const char* name) const {
  return adopted() ? FdNamed(others_, name)
                   : bpf_program__fd(bpf_object__find_program_by_name(object_.get(), name));
}

int Programs::LinkFd(const char* name) const { return FdNamed(links_, name); }

Result<cf_inode_id> Programs::Identify(const std::string& path) const {
  return Describe(path).map(&cf_identify::inode);
}

Result<cf_identify> Programs::Describe(const std::string& path) const {
  const Fd file(open(path.c_str(), O_PATH | O_CLOEXEC));
  if (!file) return FailErrno("open {}", path);
  cf_identify request{.fd = static_cast<uint64_t>(file.get())};
  const int error = RunProgram(ProgramFd("cf_identify"), &request, sizeof(request));
  if (error != 0) return MakeSystemFailure(error, "identify " + path);
  return request;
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
