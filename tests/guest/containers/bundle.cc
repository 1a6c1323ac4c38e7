#include "tests/guest/containers/bundle.h"

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <filesystem>

namespace capfence::test {
namespace {

// With the privileges that Docker gives by default.
Fields DefaultSpec() {
  Fields spec = boost::json::parse(R"({
    "ociVersion": "1.0.2", "root": {"path": "root"}, "annotations": {},
    "process": {"user": {"uid": 0, "gid": 0}, "cwd": "/", "env": ["PATH=/bin:/usr/bin"]},
    "mounts": [
      {"destination": "/proc", "type": "proc", "source": "proc"},
      {"destination": "/dev", "type": "tmpfs", "source": "tmpfs", "options": ["mode=755"]},
      {"destination": "/dev/pts", "type": "devpts", "source": "devpts",
       "options": ["newinstance", "ptmxmode=0666"]},
      {"destination": "/tmp", "type": "tmpfs", "source": "tmpfs"},
      {"destination": "/sys", "type": "sysfs", "source": "sysfs", "options": ["ro"]}],
    "linux": {"namespaces": [{"type": "pid"}, {"type": "network"}, {"type": "ipc"},
                             {"type": "uts"}, {"type": "mount"}]}})")
                    .as_object();
  const boost::json::array privileges =
      List({"CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FSETID", "CAP_FOWNER", "CAP_MKNOD", "CAP_NET_RAW",
            "CAP_SETGID", "CAP_SETUID", "CAP_SETFCAP", "CAP_SETPCAP", "CAP_NET_BIND_SERVICE",
            "CAP_SYS_CHROOT", "CAP_KILL", "CAP_AUDIT_WRITE"});
  spec["process"].as_object()["capabilities"] =
      Fields{{"bounding", privileges}, {"effective", privileges}, {"permitted", privileges}};
  return spec;
}

}  // namespace

void ConfigureRuntime(const Daemon& daemon, const std::string& runtime) {
  WriteFile("/etc/default/capfence",
            fmt::format("CAPFENCE_RUN_DIR={}/run\nCAPFENCE_OCI_RUNTIME=/opt/tools/{}\n",
                        daemon.directory(), runtime));
}

Strings TakeDenials(Daemon& daemon) {
  Strings lines;
  for (const Json& record : daemon.TakeRecords("denied")) {
    lines.push_back(fmt::format("{} {} {} {}", record.Text("errno"), record.Text("reason"),
                                record.Has("class") ? record.Text("class") : "-",
                                record.Text("object")));
  }
  return lines;
}

Strings SandboxNames(const Daemon& daemon) {
  Strings names;
  for (const Json& sandbox : daemon.Get("/v1/sandboxes").Objects("sandboxes"))
    names.push_back(sandbox.Text("name"));
  return names;
}

Bundle::Bundle(std::string id, const std::string& parent)
    : id_(std::move(id)), folder_(parent + "/" + id_), spec_(DefaultSpec()) {
  MakeRoot(folder_ + "/root");
}

Bundle::~Bundle() { EXPECT_NO_THROW(Runtime({"delete", "--force", id_})); }

Bundle& Bundle::Annotate(const std::string& name, const std::string& value) {
  spec_["annotations"].as_object()[name.starts_with("io.") ? name : "io.capfence." + name] = value;
  return *this;
}

Bundle& Bundle::Mount(const std::string& source, const std::string& destination,
                      const std::string& mode) {
  spec_["mounts"].as_array().push_back({{"destination", destination},
                                        {"type", "bind"},
                                        {"source", source},
                                        {"options", List({"rbind", mode})}});
  return *this;
}

Bundle& Bundle::UseHosts(std::string_view name_space) {
  boost::json::array& all = spec_["linux"].as_object()["namespaces"].as_array();
  all.erase(std::ranges::find(all, boost::json::value(Fields{{"type", name_space}})));
  return *this;
}

Strings Bundle::Prepare(const Strings& arguments) {
  spec_["process"].as_object()["args"] = List(arguments);
  WriteFile(folder_ + "/config.json", boost::json::serialize(spec_));
  return {"run", "--bundle", folder_, id_};
}

Finished Bundle::Runtime(const Strings& words) const {
  return Process(Concat({ProgramPath("capfence-runtime"), "--root", folder_ + "/state"}, words))
      .Wait();
}

std::string Bundle::Run(const std::string& script) {
  const Finished finished = Runtime(Prepare({"sh", "-c", script}));
  return finished.out + finished.err;
}

void Bundle::Start(const std::string& script) {
  Strings words = Prepare({"sh", "-c", script});
  words.insert(words.begin() + 1, "--detach");
  const Finished finished = Runtime(words);
  if (finished.status != 0) throw std::runtime_error("start a container: " + finished.err);
}

Process Bundle::BeginExec(const std::string& script) const {
  return Process({ProgramPath("capfence-runtime"), "--root", folder_ + "/state", "exec", id_, "sh",
                  "-c", script});
}

std::string Bundle::Exec(const std::string& script) const {
  const Finished finished = BeginExec(script).Wait();
  return finished.out + finished.err;
}

}  // namespace capfence::test
