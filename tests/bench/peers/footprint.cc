#include "tests/bench/peers/footprint.h"

#include <bpf/bpf.h>

#include <filesystem>

#include "base/files.h"
#include "tests/bench/peers/probes.h"

namespace capfence::test {
namespace {

double NumberAfter(std::string_view text, std::string_view label) {
  return std::stod(std::string(text.substr(text.find(label) + label.size(), 32)));
}

template <typename Info>
Info InfoOf(const Fd& object) {
  Info info{};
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

void PrintVerifierCounts(const Daemon& daemon) {
  for (const auto& entry : std::filesystem::directory_iterator(daemon.pin_dir() + "/links-1")) {
    const Fd link(Checked(bpf_obj_get(entry.path().c_str()), "open a link"));
    const Fd program(
        Checked(bpf_prog_get_fd_by_id(InfoOf<bpf_link_info>(link).prog_id), "open a program"));
    PrintFigure("verifier", entry.path().filename().string(),
                InfoOf<bpf_prog_info>(program).verified_insns);
  }
}

}  // namespace capfence::test
