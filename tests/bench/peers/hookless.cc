// With these, the real daemon makes its maps and loads no program, so that its commits can be timed
// on a machine that can't enforce. It is never installed, and no task can enter its sandboxes.
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>

#include "kernel/doctor.h"
#include "kernel/host_setup.h"
#include "kernel/probe.h"

// The names are qualified, so that one whose declaration changes is an error and not an overload.
std::vector<capfence::Finding> capfence::InspectHost(const std::string& /*pin_dir*/) { return {}; }
capfence::Result<> capfence::RequireAll(const std::vector<Finding>& /*findings*/) { return {}; }
capfence::Result<> capfence::ProveEnforcement(const Programs& /*programs*/) { return {}; }
capfence::Result<> capfence::GuardFolders(const Programs& /*programs*/, cf_config& /*config*/,
                                          const std::vector<std::string>& /*folders*/,
                                          const std::string& /*public_folder*/,
                                          Earlier /*earlier*/) {
  return {};
}

namespace capfence {

// The linker's --wrap sends libbpf's callers here.
int Load(bpf_object* object) asm("__wrap_bpf_object__load");
int ReallyLoad(bpf_object* object) asm("__real_bpf_object__load");
int Pin(int fd, const char* path) asm("__wrap_bpf_obj_pin");
int Run(int fd, bpf_test_run_opts* options) asm("__wrap_bpf_prog_test_run_opts");

int Load(bpf_object* object) {
  bpf_program* program = nullptr;
  bpf_object__for_each_program(program, object) bpf_program__set_autoload(program, false);
  return ReallyLoad(object);
}

int Pin(int /*fd*/, const char* path) { return close(creat(path, 0600)); }

int Run(int /*fd*/, bpf_test_run_opts* /*options*/) { return 0; }

}  // namespace capfence
