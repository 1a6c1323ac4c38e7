// `scripts/bench containers`: a container that runs `true`, from its engine's command to its end.
#include <algorithm>

#include "tests/bench/benchmarks.h"
#include "tests/bench/peers/probes.h"
#include "tests/guest/containers/bundle.h"
#include "tests/guest/containers/engines.h"

namespace capfence::test {
namespace {

// The two take turns, after a round that fills the caches.
void Compare(const Daemon& daemon, const std::string& work, const Strings& bare,
             const Strings& ours) {
  constexpr size_t kRounds = 5;
  std::array<std::vector<double>, 2> samples;
  for (size_t run = 0; run < 2 * (kRounds + 1); ++run) {
    const BootTime start = BootNow();
    OutputOf(run % 2 == 0 ? bare : ours);
    if (run >= 2) samples.at(run % 2).push_back(static_cast<double>(BootNow() - start));
    Await("the sandbox to end", [&] { return SandboxNames(daemon).empty(); });
    AwaitBootTime(BootNow() + kSecond / 2);  // The kernel frees its namespaces.
  }
  for (std::vector<double>& some : samples) std::ranges::sort(some);
  PrintFigure(work, "bare", samples[0][kRounds / 2]);
  PrintFigure(work, "capfence", samples[1][kRounds / 2]);
}

}  // namespace

void CompareContainerStarts() {
  const Daemon daemon;
  const auto compare = [&](const std::string& engine, const auto& command) {
    for (const std::string runtime : {"crun", "runc"}) {
      ConfigureRuntime(daemon, runtime);
      Compare(daemon, fmt::format("{}_{}", engine, runtime), command("/usr/bin/" + runtime),
              command(kInstalledRuntime));
    }
  };
  StartPodman();
  Bundle box;
  compare("none", [&](const std::string& path) { return Concat({path}, box.Prepare({"true"})); });
  compare("podman", [](const std::string& path) {
    return Strings{"podman", "run", "--rm", "--runtime", path, kImage, "true"};
  });
  StartContainerd();
  compare("ctr", [](const std::string& path) {
    return Strings{"ctr",  "--address", kContainerdSocket, "--namespace", "k8s.io", "run",
                   "--rm", "--seccomp", "--runc-binary",   path,          kImage,   "box",
                   "true"};
  });
  StartDocker();
  compare("docker", [](const std::string& path) {
    const std::string name =
        path == kInstalledRuntime ? "capfence" : path.substr(path.rfind('/') + 1);
    return Strings{"docker", "run", "--rm", "--runtime", name, kImage, "true"};
  });
}

}  // namespace capfence::test
