// The devices, addresses, routes and filters of one network namespace.
#pragma once

#include <linux/netlink.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/fd.h"
#include "policy/scope.h"

struct mnl_socket;

namespace capfence {

struct NetworkDevice {
  uint32_t index = 0;
  uint32_t master = 0;  // The bridge that it is a port of, or 0.
  std::string name;
  bool is_tap = false;
  bool has_carrier = false;  // A tap has one while some program has it open.
};

struct NetworkRoute {
  NetScope destination;
  bool has_gateway = false;
};

class Netlink {
 public:
  // Both are for this thread's namespace, and stay there. The second only reads announcements.
  static Result<Netlink> Open();
  static Result<Fd> Subscribe();

  // Calls `on_device` for each announcement that is waiting, with a name if that has one. Returns
  // false if some were lost.
  static bool ReadAnnouncements(int socket,
                                const std::function<void(uint32_t, std::string_view)>& on_device);

  uint64_t network() const;  // The namespace's cookie.

  Result<std::optional<NetworkDevice>> FindDevice(const std::string& name);
  Result<std::optional<NetworkDevice>> FindDevice(uint32_t index);
  Result<std::vector<NetScope>> AddressesOf(uint32_t device);
  Result<std::vector<NetworkRoute>> RoutesThrough(uint32_t device);  // In any table.

  // The pair's other end has the same name, and this MAC, in the namespace `far`.
  Result<> AddVethPair(const std::string& name, const Fd& far, uint64_t far_mac);
  Result<> BringUpWithoutArp(uint32_t device);
  Result<> RemoveDevice(uint32_t device);
  // Makes `gateway`, which is within `address`, the way to everything else.
  Result<> AddAddressAndGateway(uint32_t device, const NetScope& address, const NetScope& gateway);

  // A filter replaces capfence's earlier one in a single step.
  enum class Direction : uint8_t { kIngress, kEgress };
  Result<> AttachFilter(uint32_t device, Direction direction, int program, const char* name);
  Result<> DetachFilter(uint32_t device, Direction direction);

 private:
  class Request;
  using OnReply = std::function<void(const nlmsghdr*)>;
  int Send(const Request& request, const OnReply& on_reply = {});  // Returns 0 or an errno.
  Result<> Change(const Request& request, std::string_view action);
  Result<std::optional<NetworkDevice>> FindDevice(const Request& request);

  std::shared_ptr<mnl_socket> socket_;
};

}  // namespace capfence
