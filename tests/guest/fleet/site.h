// etcd members and daemons, each in a network namespace of its own, on one bridge.
#pragma once

#include <deque>
#include <optional>

#include "tests/guest/harness/fixture.h"

namespace capfence::test {

// Asks again for as long as the answer is that some host is out of touch.
Json Patiently(const std::function<Json()>& request);
// A busy guest can cost a host a short lease at any time. This also drops the records of that.
void AwaitAllowed(Daemon& daemon, Puppet& task, const Address& peer);
void AwaitLease(const Daemon& daemon, std::string_view lease);

class Site {
 public:
  static constexpr uint64_t kRecordsPerSnapshot = 16;

  // The hosts are "a", "b" and "c", with these leases. The members are "e0" and so on.
  Site(size_t members, const Strings& leases);
  Site(const Site&) = delete;
  Site& operator=(const Site&) = delete;
  ~Site();

  Daemon& host(size_t index) { return hosts_.at(index); }
  static std::string NameOf(size_t host) { return {static_cast<char>('a' + host)}; }
  const std::string& directory() const { return directory_; }
  // The flags that join this fleet.
  Strings Joining(const std::string& name, const std::string& lease) const;

  // Its packets vanish, with no error to either side.
  static void Cut(const std::string& node);
  static void Heal(const std::string& node);
  void AwaitHealth();

  void StartMember(size_t index, const Strings& flags = {});
  void KillMember(size_t index) { members_.at(index).reset(); }
  std::string DataOf(size_t member) const { return fmt::format("{}/e{}", directory_, member); }
  // Of a site with one member, which each of them restarts.
  void BackUp();
  void Restore();
  size_t FindLeader() const;
  void Compact() const;
  std::string Etcdctl(const Strings& arguments) const;

 private:
  void AddNode(const std::string& name, size_t number);
  std::string Urls() const;

  std::string directory_ = MakeTemporaryDirectory();
  Strings nodes_;
  std::deque<std::optional<Process>> members_;
  std::deque<Daemon> hosts_;
};

// A test starts with three hosts in touch, no sandboxes, and a new epoch of kOpenNetwork. Only "c"
// has a lease that is short enough to wait for.
class Fleet : public ::testing::Test {
 protected:
  static void TearDownTestSuite() { shared_site.reset(); }
  void SetUp() override;
  void TearDown() override;

  static Site& SharedSite();
  static Puppet Start(Daemon& host, const std::string& name, const Fields& options = {});
  // For a sandbox "parent" of `host`, which this creates if need be.
  static Held Root(Daemon& host, const std::string& cls, const Strings& scopes,
                   const Fields& terms = {});
  static Held Give(Daemon& from, const Held& parent, const std::string& to,
                   const Fields& options = {});

  Site& site = SharedSite();
  Daemon& a = site.host(0);
  Daemon& b = site.host(1);
  Daemon& c = site.host(2);
  const Address peer{"127.0.0.1", 9};

 private:
  static inline std::optional<Site> shared_site;
};

}  // namespace capfence::test
