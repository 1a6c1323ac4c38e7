// A stand-in for a microVM: a network namespace, whose stack is the guest's, and a puppet that
// copies its frames to and from a tap as a VMM does. `scripts/demo microvm` has real ones.
#pragma once

#include <future>
#include <optional>

#include "tests/guest/broker/client.h"

namespace capfence::test {

// Both ways that a VMM can send: whole frames, or large ones with unfinished checksums.
enum class Offload : uint8_t { kOff, kOn };

// Hosts beyond the link, on the loopback device. Tests allow the first of each family.
inline const std::string kNear = "11.0.1.1", kFar = "11.0.2.1";
inline const std::string kNear6 = "2001:db8:1::1", kFar6 = "2001:db8:2::1";
inline const std::string kHostMac = "02:00:00:00:07:01";

// Runs `ip` on each line, in this thread's namespace.
void Ip(const std::string& lines);
// Makes the tap vm0, on which the host is 10.7.0.1/24 and fd07::1/64.
void MakeTap();
// Gives a descriptor on which each frame follows a virtio_net_hdr, or -1.
long AttachToTap(const std::string& name);

class Vm {
 public:
  // Its addresses are 10.7.0.N and fd07::N, and its MAC is 02:00:00:00:07:0N.
  Vm(Daemon& daemon, const std::string& sandbox, const std::string& device, int number = 2,
     Offload offload = Offload::kOn);

  template <typename Work>
  auto Inside(Work work) const {
    return std::async(std::launch::async,
                      [&] {
                        Checked(setns(network_.get(), CLONE_NEWNET), "enter the guest's network");
                        return work();
                      })
        .get();
  }
  Fd Socket(const Address& peer, int type = SOCK_STREAM) const;
  Fd Connect(const Address& peer, int type = SOCK_STREAM) const;  // It must succeed.
  int ConnectErrno(const Address& peer) const;

  Puppet& vmm() { return *vmm_; }
  int tap() const { return tap_; }  // In the puppet.

 private:
  Fd network_;
  std::optional<Puppet> vmm_;
  int tap_ = -1;
};

// The error with which the next read fails, or 0.
int NextError(const Fd& socket);

class TapTest : public BrokerTest {
 protected:
  static void SetUpTestSuite();
  void SetUp() override;
  void TearDown() override;

  static Fields VmOptions() { return {{"profiles", List({"qemu-microvm"})}}; }
  static Json TryBind(const Daemon& daemon, const std::string& sandbox,
                      const Fields& binding = {{"device", "vm0"}}) {
    return daemon.Post(RouteOf(sandbox) + "/tap", binding);
  }
  // As "ERRNO REASON CLASS OBJECT CAPABILITY", with none twice in a row.
  Strings PacketDenials();
};

}  // namespace capfence::test
