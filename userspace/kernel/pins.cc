#include "kernel/pins.h"

#include <bpf/bpf.h>
#include <fcntl.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <functional>
#include <thread>

#include "base/files.h"
#include "kernel/entry.h"
#include "kernel/manifest.h"
#include "kernel/maps.h"

namespace capfence {
namespace {

constexpr std::string_view kLinksPrefix = "links-";
constexpr const char* kTaskLister = "cf_list_tasks";
constexpr const char* kProbePin = "cf_probe";
constexpr const char* kEnterPin = "enter";
constexpr const char* kHandOverPin = "hand_over";

std::string PinOfProgram(std::string_view name) {
  if (name == "cf_enter") return kEnterPin;
  return name == "cf_hand_over" ? kHandOverPin : fmt::format("cf_run{}", name.substr(2));
}

std::vector<uint32_t> ProgramsLinkedIn(const std::vector<std::string>& folders) {
  std::vector<uint32_t> ids;
  std::error_code unreadable;
  for (const std::string& folder : folders) {
    for (const auto& entry : std::filesystem::directory_iterator(folder, unreadable)) {
      const Fd link(bpf_obj_get(entry.path().c_str()));
      bpf_link_info info{};
      uint32_t length = sizeof(info);
      if (bpf_obj_get_info_by_fd(link.get(), &info, &length) == 0) ids.push_back(info.prog_id);
    }
  }
  return ids;
}

bool IsLoaded(uint32_t program) {
  uint32_t next = 0;
  return bpf_prog_get_next_id(program - 1, &next) == 0 && next == program;
}

// Waits for the old hooks to go, and returns those that are left. The kernel detaches a hook some
// time after its pin is removed, and until then one that reads a replaced map would deny what a
// later commit grants. The wait is bounded, so that a process which holds a hook open can't keep
// the daemon from starting.
std::vector<uint32_t> AwaitUnloaded(std::vector<uint32_t> programs) {
  using namespace std::chrono_literals;
  const auto deadline = std::chrono::steady_clock::now() + 10s;
  while (true) {
    std::erase_if(programs, std::not_fn(IsLoaded));
    if (programs.empty() || std::chrono::steady_clock::now() > deadline) return programs;
    std::this_thread::sleep_for(5ms);
  }
}

Result<> RemovePins(const std::vector<std::string>& paths) {
  for (const std::string& path : paths) {
    std::error_code error;
    std::filesystem::remove_all(path, error);
    if (error) return MakeSystemFailure(error.value(), "remove " + path);
  }
  return {};
}

}  // namespace

Result<> Pin(int fd, const std::string& path) {
  const std::string staged = path + "-new";
  unlink(staged.c_str());
  if (bpf_obj_pin(fd, staged.c_str()) != 0 || std::rename(staged.c_str(), path.c_str()) != 0) {
    return FailErrno("pin {}", path);
  }
  return {};
}

Result<std::vector<std::string>> Pins::List(std::string_view prefix) const {
  std::error_code error;
  std::vector<std::string> paths;
  for (const auto& entry : std::filesystem::directory_iterator(dir_, error)) {
    if (entry.path().filename().string().starts_with(prefix)) paths.push_back(entry.path());
  }
  if (error) return MakeSystemFailure(error.value(), "list " + dir_);
  return paths;
}

Result<std::optional<cf_config>> Pins::ReadConfig() const {
  const std::string path = dir_ + "/cf_config";
  const Fd map(bpf_obj_get(path.c_str()));
  if (!map && errno != ENOENT) return FailErrno("open {}", path);
  if (!map) {
    CF_ASSIGN(const auto links, List(kLinksPrefix));
    if (links.empty()) return std::nullopt;
    return Fail(Code::kSystem, "hooks are pinned in {}, but the map cf_config is gone", dir_);
  }
  bpf_map_info info{};
  uint32_t length = sizeof(info);
  if (bpf_obj_get_info_by_fd(map.get(), &info, &length) != 0) return FailErrno("read {}", path);
  std::vector<char> value(std::max<size_t>(info.value_size, sizeof(cf_config)));
  const uint64_t key = 0;
  if (bpf_map_lookup_elem(map.get(), &key, value.data()) != 0) return FailErrno("read {}", path);
  cf_config config;
  std::memcpy(&config, value.data(), sizeof(config));
  if (config.layout_version > CF_LAYOUT_VERSION) {
    return Fail(
        Code::kSystem,
        "the maps in {} have layout {}, and this capfenced reads up to layout {}: run a newer one",
        dir_, config.layout_version, CF_LAYOUT_VERSION);
  }
  return config;
}

Result<size_t> Pins::CountLiveSandboxes() const {
  CF_ASSIGN(const auto config, ReadConfig());
  if (!config) return 0;
  const std::string path = dir_ + "/cf_sandboxes";
  const Fd map(bpf_obj_get(path.c_str()));
  if (!map) return FailErrno("open {}", path);
  size_t count = 0;
  cf_sandbox entry{};
  for (uint32_t slot = CF_PROBE_SLOT + 1; bpf_map_lookup_elem(map.get(), &slot, &entry) == 0;
       ++slot) {
    count += entry.id != 0 && entry.destroyed_at == CF_NEVER ? 1 : 0;
  }
  return count;
}

// cf_config goes last: at a first start, a crash before that leaves maps that the next daemon
// replaces. At a later one, a map that was rebuilt and its forerunner agree until the next commit.
Result<> Pins::PinMaps(const Programs& programs) const {
  for (const ManifestEntry& entry : MapManifest()) {
    if (entry.name != std::string_view("cf_config"))
      CF_TRY(Pin(programs.MapFd(entry.name), dir_ + "/" + entry.name));
  }
  return Pin(programs.MapFd("cf_config"), dir_ + "/cf_config");
}

Result<> Pins::PinLinksAndPrograms(const Programs& programs) const {
  CF_TRY(MakeDirectories(links_, 0700));
  for (const auto& [name, link] : programs.links()) {
    CF_TRY(Pin(link.get(), name == kTaskLister ? TasksPath() : fmt::format("{}/{}", links_, name)));
  }
  for (const char* name : kCalledPrograms)
    CF_TRY(Pin(programs.ProgramFd(name), dir_ + "/" + PinOfProgram(name)));
  return Pin(programs.MapFd(kProbeMap), dir_ + "/" + kProbePin);
}

std::optional<Programs> Pins::Adopt() {
  const auto folders = List(kLinksPrefix);
  if (!folders || folders->size() != 1) return std::nullopt;
  const auto open_pin = [&](std::string_view name) {
    return Fd(bpf_obj_get(fmt::format("{}/{}", dir_, name).c_str()));
  };
  Programs::Descriptors others;
  Programs::Descriptors links;
  for (const ManifestEntry& entry : MapManifest()) others.emplace(entry.name, open_pin(entry.name));
  for (const char* name : kCalledPrograms) others.emplace(name, open_pin(PinOfProgram(name)));
  others.emplace(kProbeMap, open_pin(kProbePin));
  links.emplace(kTaskLister, open_pin("tasks"));
  std::error_code unreadable;
  for (const auto& entry : std::filesystem::directory_iterator(folders->front(), unreadable)) {
    links.emplace(entry.path().filename(), Fd(bpf_obj_get(entry.path().c_str())));
  }
  Result<Programs> programs = Programs::Adopt(std::move(others), std::move(links));
  if (!programs) return std::nullopt;
  const Result<Mapping> host = MapMemory(programs->MapFd("cf_host"), sizeof(cf_host), 0, false);
  if (!host ||
      reinterpret_cast<const cf_host*>(host->get())->fingerprint != programs->Fingerprint())
    return std::nullopt;
  links_ = folders->front();
  return std::move(*programs);
}

bool Pins::AreAllPresent(const Programs& programs) const {
  const Fd top(open(dir_.c_str(), O_PATH | O_CLOEXEC));
  const Fd links(open(links_.c_str(), O_PATH | O_CLOEXEC));
  const auto holds = [](const Fd& folder, std::string_view name) {
    return faccessat(folder.get(), std::string(name).c_str(), F_OK, AT_EACCESS) == 0;
  };
  const auto has_map = [&](const ManifestEntry& entry) { return holds(top, entry.name); };
  const auto has_link = [&](const auto& link) {
    return link.first == kTaskLister ? holds(top, "tasks") : holds(links, link.first);
  };
  return holds(top, kEnterPin) && holds(top, kHandOverPin) &&
         std::ranges::all_of(MapManifest(), has_map) &&
         std::ranges::all_of(programs.links(), has_link);
}

Result<> Pins::PinAgain(const Programs& programs) const {
  CF_TRY(PinMaps(programs));
  return PinLinksAndPrograms(programs);
}

Result<std::vector<uint32_t>> Pins::PinPrograms(const Programs& programs) {
  CF_ASSIGN(const auto earlier, List(kLinksPrefix));
  for (size_t n = 1; links_.empty() || std::ranges::count(earlier, links_) > 0; ++n) {
    links_ = std::filesystem::path(dir_) / fmt::format("{}{}", kLinksPrefix, n);
  }
  CF_TRY(PinLinksAndPrograms(programs));
  std::vector<uint32_t> replaced = ProgramsLinkedIn(earlier);
  CF_TRY(RemovePins(earlier));
  return AwaitUnloaded(std::move(replaced));
}

Result<> Pins::SetUnloading(bool unloading) const {
  if (!ReadConfig().value_or(std::nullopt)) return {};
  const Fd map(bpf_obj_get((dir_ + "/cf_config").c_str()));
  CF_ASSIGN(const Mapping config, MapMemory(map.get(), sizeof(cf_config), 0, true));
  AtomicStore(reinterpret_cast<cf_config*>(config.get())->unloading, unloading ? 1 : 0);
  return {};
}

// The programs that launchers run go first, then the hooks, then cf_config, which marks the maps as
// complete.
Result<> Pins::RemoveAll() const {
  for (const std::string_view prefix : std::initializer_list<std::string_view>{
           kEnterPin, kHandOverPin, kLinksPrefix, "tasks", "cf_config", "cf_"}) {
    CF_ASSIGN(const auto paths, List(prefix));
    CF_TRY(RemovePins(paths));
  }
  rmdir(dir_.c_str());
  return {};
}

}  // namespace capfence
