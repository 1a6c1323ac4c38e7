#include "tests/guest/containers/engines.h"

#include <boost/algorithm/string/replace.hpp>
#include <filesystem>

#include "base/files.h"

namespace capfence::test {
namespace {

// The guest has the programs in /opt/tools, and no systemd.
void Install() {
  if (std::filesystem::exists(kInstalledRuntime)) return;
  OutputOf({"sh", "-ec", R"(
    find /opt/tools -maxdepth 1 -type f -exec ln -sft /usr/bin {} +
    ln -s "$0" /usr/bin
    mkdir -p /var/lib /var/tmp /usr/libexec/podman /etc/containers /etc/docker /etc/apparmor
    ln -sf /opt/tools/catatonit /usr/bin/docker-init
    ln -sf /opt/tools/catatonit /opt/tools/netavark /usr/libexec/podman
    ln -sfT /run /var/run
    touch /etc/apparmor/parser.conf)",
            ProgramPath("capfence-runtime")});
}

void AwaitServing(const Process& daemon, const Strings& probe) {
  Await("an engine to start", [&] {
    if (HasEnded(daemon.pid())) throw std::runtime_error(daemon.Errors());
    return Process(probe).Wait().status == 0;
  });
}

}  // namespace

void StartPodman() {
  if (std::filesystem::exists("/var/lib/containers")) return;
  Install();
  WriteFile("/etc/containers/containers.conf", R"(
    [engine]
    cgroup_manager = "cgroupfs"
    events_logger = "file"
    [network]
    network_backend = "netavark")");
  OutputOf({"podman", "load", "--input", MakeImageArchive()});
}

void StartDocker() {
  static std::optional<Process> dockerd;
  if (dockerd) return;
  Install();
  WriteFile("/etc/docker/daemon.json",
            R"({"runtimes": {"crun": {"path": "crun"}, "capfence": {"path": ")" +
                kInstalledRuntime + R"("}}})");
  AwaitServing(dockerd.emplace(Strings{"dockerd"}), {"docker", "info"});
  OutputOf({"docker", "load", "--input", MakeImageArchive()});
}

void StartContainerd() {
  static std::optional<Process> containerd;
  if (containerd) return;
  Install();
  const std::string folder = MakeTemporaryDirectory();
  std::filesystem::create_directory(folder + "/cni");
  WriteFile(folder + "/cni/pods.conflist", R"({"cniVersion": "1.0.0", "name": "pods", "plugins": [
    {"type": "bridge", "bridge": "pods", "isDefaultGateway": true,
     "ipam": {"type": "host-local", "subnet": "10.78.0.0/24"}}]})");
  std::string shipped =
      Checked(ReadFile(CAPFENCE_TESTS_DIR "/../packaging/kubernetes/containerd.toml"));
  boost::replace_all(shipped, "SystemdCgroup = true", "SystemdCgroup = false");
  WriteFile(folder + "/config.toml", fmt::format(R"(version = 2
    root = "/var/lib/cri"
    state = "/run/cri"
    grpc.address = "{}"
    [plugins."io.containerd.grpc.v1.cri"]
    sandbox_image = "{}"
    restrict_oom_score_adj = true
    cni = {{ bin_dir = "/opt/tools/cni", conf_dir = "{}/cni" }}
    [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
    runtime_type = "io.containerd.runc.v2"
    {})",
                                                 kContainerdSocket, kImage, folder, shipped));
  const Strings ctr = {"ctr", "--address", kContainerdSocket, "--namespace", "k8s.io"};
  AwaitServing(containerd.emplace(Strings{"containerd", "--config", folder + "/config.toml"}),
               Concat(ctr, {"version"}));
  OutputOf(Concat(ctr, {"image", "import", MakeImageArchive()}));
}

}  // namespace capfence::test
