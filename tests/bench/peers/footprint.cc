#include "tests/bench/peers/footprint.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>

#include <memory>

#include "base/files.h"
#include "tests/bench/peers/probes.h"

namespace capfence::test {
namespace {

double NumberAfter(std::string_view text, std::string_view label) {
  return std::stod(std::string(text.substr(text.find(label) + label.size(), 32)));
}

bpf_prog_info InfoOf(const Fd& object, bpf_prog_info info) {
  uint32_t length = sizeof(info);
  Checked(bpf_obj_get_info_by_fd(object.get(), &info, &length), "inspect a BPF object");
  return info;
}

}  // namespace

void PrintMemory(const Daemon& daemon, std::string_view system) {
  // The guest has no maps but ours.
  double bytes = 0;
  for (uint32_t id = 0; bpf_map_get_next_id(id, &id) == 0;) {
    const Fd map(bpf_map_get_fd_by_id(id));
    if (!map) continue;
    bytes +=
        NumberAfter(Checked(ReadFile(fmt::format("/proc/self/fdinfo/{}", map.get()))), "memlock:");
  }
  PrintFigure("map_memory", system, bytes / 1024);

  double resident = 0;
  bool is_map = false;
  for (const std::string& line :
       Lines(Checked(ReadFile(fmt::format("/proc/{}/smaps", daemon.process().pid()))))) {
    if (line.find('-') < line.find(' ')) is_map = line.ends_with("bpf-map");
    if (!is_map && line.starts_with("Rss:")) resident += NumberAfter(line, "Rss:");
  }
  PrintFigure("daemon_memory", system, resident);
}

void PrintVerifierCounts() {
  for (uint32_t id = 0; bpf_prog_get_next_id(id, &id) == 0;) {
    const Fd program(Checked(bpf_prog_get_fd_by_id(id), "open a program"));
    bpf_func_info first{};
    const auto info = InfoOf(program, {.func_info_rec_size = sizeof(first),
                                       .func_info = reinterpret_cast<uintptr_t>(&first),
                                       .nr_func_info = 1});
    // The name that the kernel keeps is cut short.
    const std::unique_ptr<btf, decltype(&btf__free)> types(btf__load_from_kernel_by_id(info.btf_id),
                                                           btf__free);
    if (!types) continue;
    PrintFigure(
        "verifier",
        btf__name_by_offset(types.get(), btf__type_by_id(types.get(), first.type_id)->name_off),
        info.verified_insns);
  }
}

}  // namespace capfence::test
