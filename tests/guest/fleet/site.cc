#include "tests/guest/fleet/site.h"

#include <sys/stat.h>

#include <boost/json/parse.hpp>
#include <filesystem>

#include "graph/crypto.h"

namespace capfence::test {
namespace {

constexpr size_t kFirstMember = 10;  // In 10.99.0.0/24.

void Shell(const std::string& script) { OutputOf({"sh", "-ec", script}); }

Strings Inside(const std::string& node) { return {"nsenter", "--net=/run/netns/" + node}; }

std::string UrlOf(size_t member, int port) {
  return fmt::format("http://10.99.0.{}:{}", kFirstMember + member, port);
}

bool IsHealthy(const Daemon& daemon, size_t hosts) {
  const Json fleet = daemon.Get("/v1/fleet");
  const auto held = [](const Json& host) {
    return host["lease"] == "held" && host["problem"].is_null();
  };
  return std::cmp_greater_equal(std::ranges::count_if(fleet.Objects("hosts"), held), hosts) &&
         fleet["problem"].is_null() && fleet["lease"] == "held";
}

}  // namespace

Json Patiently(const std::function<Json()>& request) {
  Json reply;
  Await("the fleet", [&] {
    const std::string code = (reply = request()).Code();
    return code != "lease_lapsed" && code != "host_unreachable" && code != "unconfirmed";
  });
  return reply;
}

void AwaitAllowed(Daemon& daemon, Puppet& task, const Address& peer) {
  Await("the capability to work", [&] { return task.Call(Probe, peer) >= 0; });
  daemon.TakeRecords();
}

void AwaitLease(const Daemon& daemon, std::string_view lease) {
  Await(fmt::format("a lease that is {}", lease),
        [&] { return daemon.Get("/v1/fleet").Text("lease") == lease; });
}

Site::Site(size_t members, const Strings& leases) : members_(members) {
  WriteFile(directory_ + "/key", RandomBytes(32));
  Checked(chmod((directory_ + "/key").c_str(), 0600), "make the key private");
  Shell(
      "ip link add site type bridge; ip address add 10.99.0.254/24 dev site; ip link set site up");
  for (size_t i = 0; i < members; ++i) AddNode(fmt::format("e{}", i), kFirstMember + i);
  for (size_t i = 0; i < members; ++i) StartMember(i);
  for (size_t i = 0; i < leases.size(); ++i) {
    AddNode(NameOf(i), 1 + i);
    Daemon& daemon = hosts_.emplace_back(Strings(), Daemon::Initially::kStopped);
    daemon.Configure(Inside(NameOf(i)), Joining(NameOf(i), leases[i]));
    daemon.Start();
  }
  AwaitHealth();
}

Site::~Site() {
  hosts_.clear();
  members_.clear();
  std::string script = "ip link delete site";
  for (const std::string& node : nodes_)
    script += fmt::format("; ip link delete to-{0}; ip netns delete {0}", node);
  EXPECT_NO_THROW(Shell(script));
  std::error_code ignored;
  std::filesystem::remove_all(directory_, ignored);
}

void Site::AddNode(const std::string& name, size_t number) {
  Shell(fmt::format(
      "ip netns add {0}; ip link add to-{0} up master site type veth peer eth0 netns {0}\n"
      "printf 'link set lo up\\nlink set eth0 up\\naddress add 10.99.0.{1}/24 dev eth0\\n' | ip -n "
      "{0} -batch -",
      name, number));
  nodes_.push_back(name);
}

std::string Site::Urls() const {
  std::string urls;
  for (size_t i = 0; i < members_.size(); ++i) urls += (i > 0 ? "," : "") + UrlOf(i, 2379);
  return urls;
}

Strings Site::Joining(const std::string& name, const std::string& lease) const {
  return {"--etcd=" + Urls(),
          "--fleet-key=" + directory_ + "/key",
          "--host-name=" + name,
          "--fleet-lease=" + lease,
          fmt::format("--fleet-snapshot={}", kRecordsPerSnapshot),
          "--max-sandboxes=64",
          "--max-scopes=8192",
          "--denial-rate=20"};
}

void Site::Cut(const std::string& node) {
  OutputOf({"ip", "link", "set", "to-" + node, "nomaster"});
}

void Site::Heal(const std::string& node) {
  OutputOf({"ip", "link", "set", "to-" + node, "master", "site"});
}

void Site::AwaitHealth() {
  for (const Daemon& daemon : hosts_) {
    Await("a healthy fleet", [&] { return IsHealthy(daemon, hosts_.size()); });
  }
}

void Site::StartMember(size_t index, const Strings& flags) {
  std::string cluster;
  for (size_t i = 0; i < members_.size(); ++i) {
    cluster += fmt::format("{}e{}={}", i > 0 ? "," : "", i, UrlOf(i, 2380));
  }
  const std::string name = fmt::format("e{}", index);
  const Strings command = Concat(
      Inside(name),
      {"etcd", "--name=" + name, "--data-dir=" + DataOf(index), "--initial-cluster=" + cluster,
       "--listen-client-urls=" + UrlOf(index, 2379),
       "--advertise-client-urls=" + UrlOf(index, 2379), "--listen-peer-urls=" + UrlOf(index, 2380),
       "--initial-advertise-peer-urls=" + UrlOf(index, 2380), "--heartbeat-interval=250",
       "--election-timeout=2000", "--pre-vote", "--logger=zap", "--log-level=error"});
  members_.at(index).emplace(Concat(command, flags));
}

void Site::BackUp() {
  KillMember(0);
  OutputOf({"cp", "-a", "--sparse=always", DataOf(0), directory_ + "/backup"});
  StartMember(0);
}

void Site::Restore() {
  KillMember(0);
  std::filesystem::remove_all(DataOf(0));
  std::filesystem::rename(directory_ + "/backup", DataOf(0));
  StartMember(0);
}

std::string Site::Etcdctl(const Strings& arguments) const {
  return OutputOf(
      Concat({"etcdctl", "--endpoints=" + Urls(), "--dial-timeout=60s", "--command-timeout=60s"},
             arguments));
}

size_t Site::FindLeader() const {
  std::optional<size_t> leader;
  Await("a leader", [&] {
    const boost::json::value members =
        boost::json::parse(Etcdctl({"endpoint", "status", "-w", "json"}));
    for (size_t i = 0; i < members_.size(); ++i) {
      const boost::json::object& status = members.at(i).at("Status").as_object();
      if (status.contains("leader") && status.at("leader") == status.at("header").at("member_id"))
        leader = i;
    }
    return leader.has_value();
  });
  return leader.value_or(0);
}

void Site::Compact() const {
  Await("a compaction", [&] {
    const std::string script = R"sh("$@" compact "$("$@" get / -w json | jq .header.revision)")sh";
    return Process({"sh", "-c", script, "sh", "etcdctl", "--endpoints=" + Urls()}).Wait().status ==
           0;
  });
}

Site& Fleet::SharedSite() {
  if (!shared_site) shared_site.emplace(1, Strings{"30s", "30s", "4s"});
  return *shared_site;
}

void Fleet::SetUp() {
  site.AwaitHealth();
  Patiently([&] { return a.TryApply(kOpenNetwork); }).Ok();
  for (Daemon* host : {&a, &b, &c}) host->TakeRecords();
}

void Fleet::TearDown() {
  for (const char* node : {"b", "c"}) Site::Heal(node);
  for (Daemon* host : {&a, &b, &c}) {
    if (!host->IsRunning()) host->Start();
    host->process().Signal(SIGCONT);
  }
  site.AwaitHealth();
  for (Daemon* host : {&a, &b, &c}) {
    host->DestroyAll();
    if (HasFailure()) std::fprintf(stderr, "%s", host->process().Errors().c_str());
  }
  Await("the delegations to end", [&] { return a.Get("/v1/fleet").Number("delegations") == 0; });
}

Puppet Fleet::Start(Daemon& host, const std::string& name, const Fields& options) {
  Patiently([&] { return host.TryCreate(name, options); }).Ok();
  return {host, name};
}

Held Fleet::Root(Daemon& host, const std::string& cls, const Strings& scopes, const Fields& terms) {
  Patiently([&] { return host.TryCreate("parent"); });
  return host.Mint("parent", cls, scopes, terms);
}

Held Fleet::Give(Daemon& from, const Held& parent, const std::string& to, const Fields& options) {
  return Held(Patiently([&] { return from.TryDelegate(parent.id, to, options); }));
}

}  // namespace capfence::test
