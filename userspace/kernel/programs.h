// The BPF programs and their maps, loaded into the kernel.
#pragma once

#include <capfence/maps.h>

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/fd.h"
#include "kernel/mapping.h"

struct bpf_object;

namespace capfence {

using MapSizes = std::map<std::string, uint32_t>;  // Entries by map name, or bytes for the ring.

// The programs that are run by a call, or attached for one use.
inline constexpr std::array kCalledPrograms = {"cf_enter",         "cf_hand_over", "cf_identify",
                                               "cf_read_sequence", "cf_inspect",   "cf_list_calls",
                                               "cf_list_mappings"};
// The map of the programs' one variable, which counts the probe's denials.
inline constexpr const char* kProbeMap = ".bss";

class Programs {
 public:
  // With new maps.
  static Result<Programs> Load(const MapSizes& sizes);
  // With the maps that are pinned in `pin_dir`, at the sizes that they have. `version` is their
  // layout's, and `sizes` are for any that must be created.
  static Result<Programs> LoadOnto(const std::string& pin_dir, uint32_t version, MapSizes sizes);

  // Those that are running already, by the names that MapFd, ProgramFd and LinkFd take.
  using Descriptors = std::map<std::string, Fd, std::less<>>;
  static Result<Programs> Adopt(Descriptors others, Descriptors links);
  bool adopted() const { return !object_; }
  // Tells this build's programs, with these very maps and links, from any others.
  uint64_t Fingerprint() const;

  // From here on the hooks run, beside those of any earlier daemon.
  Result<> Attach();
  uint64_t cookie() const { return cookie_; }  // Tells these hooks from an earlier daemon's.

  int MapFd(const char* name) const;
  int ProgramFd(const char* name) const;
  int LinkFd(const char* name) const;
  PageTypes RuleTypes() const { return rule_types_; }
  const Descriptors& links() const { return links_; }  // By program name.

  Result<cf_inode_id> Identify(const std::string& path) const;
  Result<cf_identify> Describe(const std::string& path) const;  // With its mount.

 private:
  static Result<Programs> Open(const MapSizes& sizes);
  Result<> Verify();

  std::shared_ptr<bpf_object> object_;
  Descriptors others_;  // Maps and programs, if there is no object.
  Descriptors links_;   // Dropping one that is not pinned detaches its hook.
  Fd rule_btf_;
  PageTypes rule_types_;
  uint64_t cookie_ = 0;
};

// The ELF file of either build of the programs. bpf/kernel_read.h says how they differ.
std::string_view ObjectBytes(bool direct_reads);

Result<std::shared_ptr<bpf_object>> OpenObject(std::string_view bytes);
// If the verifier rejects a program, the error names a file that has its log.
Result<> LoadObject(bpf_object* object);

// Runs a syscall-type program, and returns 0 or an errno.
int RunProgram(int program_fd, void* arguments, size_t size);

Result<Fd> OpenCgroupRoot();

}  // namespace capfence
